from orca.cli import main

main()
