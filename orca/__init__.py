"""orca keeps partitioned data complete. `orca.fill` and `orca.sensors` are its public modules."""
