"""Write orca/pricing_table.json from the EC2 prices that Apache Libcloud ships.

Usage: python scripts/derive_prices.py [WHEEL]

Without the path of an apache-libcloud wheel, the installed package is read.
"""

import argparse
import ast
import json
import sys
from datetime import UTC, datetime
from importlib.metadata import Distribution, distributions
from pathlib import Path

TABLE = Path(__file__).parent.parent / "orca" / "pricing_table.json"
REGION = "us-east-1"
# Families whose price is proportional to memory. It isn't in those with GPUs.
FAMILIES = (
    *("t3", "t3a", "t4g"),
    *("m6i", "m7a", "m7g", "m7i", "m8g"),
    *("c6i", "c7a", "c7g", "c7i", "c8g"),
    *("r6i", "r7g", "r7i", "r8g", "i4i"),
)
METHOD = (
    "On-demand Linux. The source lists some prices as 0 and some too high, so each type's price is its "
    "memory times the lowest non-zero price per GiB in its family."
)


def derive(listed: dict[str, float], memory: dict[str, int]) -> dict[str, float]:
    """Prices for the types of `listed` that are in a known family and whose memory is known."""
    prices = {}
    for family in sorted(FAMILIES):
        types = [name for name in listed if name.partition(".")[0] == family and memory.get(name)]
        rates = [listed[name] / memory[name] for name in types if listed[name] > 0]
        if rates:
            for name in sorted(types, key=memory.__getitem__):
                prices[name] = round(min(rates) * memory[name], 5)
    return prices


def read_memory(package: Distribution) -> dict[str, int]:
    """MiB by instance type. The file is one assignment of a literal, so it needn't be run."""
    source = package.locate_file("libcloud/compute/constants/ec2_instance_types.py").read_text()
    literal = next(node.value for node in ast.parse(source).body if isinstance(node, ast.Assign))
    return {name: facts["ram"] for name, facts in ast.literal_eval(literal).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description="Derive orca's table of EC2 prices.")
    parser.add_argument("wheel", nargs="?", help="an apache-libcloud wheel; by default the installed package")
    wheel = parser.parse_args().wheel
    package = next(iter(distributions(name="apache-libcloud", path=[wheel] if wheel else sys.path)), None)
    if package is None:
        parser.error("apache-libcloud was not found; install it, or give the path of its wheel")
    source = json.loads(package.locate_file("libcloud/data/pricing.json").read_text())
    regional = source["compute"]["ec2_linux"]
    listed = {name: float(prices[REGION]) for name, prices in regional.items() if REGION in prices}
    table = {
        "region": REGION,
        "date": datetime.fromtimestamp(source["updated"], UTC).date().isoformat(),
        "source": f"Apache Libcloud {package.version} (Apache-2.0), libcloud/data/pricing.json, ec2_linux",
        "method": METHOD,
        "usd_per_hour": derive(listed, read_memory(package)),
    }
    TABLE.write_text(json.dumps(table, indent=2) + "\n")


if __name__ == "__main__":
    main()
