"""What is, and what would be, as JSON's types. The command line and the pages both show these."""

from typing import Any

Report = dict[str, Any]
