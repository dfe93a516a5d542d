"""The outside writer. It knows nothing of orca, and its orders are made up."""

import argparse
from datetime import date
from pathlib import Path

import pyarrow as pa
from pyiceberg.catalog import load_catalog
from pyiceberg.expressions import EqualTo

TABLE = "shop.orders"
SCHEMA = pa.schema({"day": pa.date32(), "product": pa.string(), "cents": pa.int64()})
PRICES = {"coffee": 300, "tea": 250}


def orders(day: date, coffees: int, teas: int) -> pa.Table:
    products = ["coffee"] * coffees + ["tea"] * teas
    return pa.Table.from_pylist([{"day": day, "product": p, "cents": PRICES[p]} for p in products], SCHEMA)


def create() -> None:
    Path("out").mkdir(exist_ok=True)
    catalog = load_catalog("lake")
    catalog.create_namespace_if_not_exists("shop")
    if not catalog.table_exists(TABLE):
        with catalog.create_table(TABLE, SCHEMA).update_spec() as spec:
            spec.add_identity("day")


def append(days: list[date]) -> None:
    table = load_catalog("lake").load_table(TABLE)
    for day in days:
        table.append(orders(day, coffees=day.day, teas=2))


def correct(day: date, coffees: int, teas: int) -> None:
    table = load_catalog("lake").load_table(TABLE)
    table.overwrite(orders(day, coffees, teas), EqualTo("day", day.isoformat()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    commands.add_parser("create", help="make the empty table").set_defaults(command=create)
    appending = commands.add_parser("append", help="add orders, in a snapshot for each day")
    appending.add_argument("days", nargs="+", type=date.fromisoformat)
    appending.set_defaults(command=append)
    correcting = commands.add_parser("correct", help="replace a day's orders")
    correcting.add_argument("day", type=date.fromisoformat)
    correcting.add_argument("--coffees", type=int, required=True)
    correcting.add_argument("--teas", type=int, required=True)
    correcting.set_defaults(command=correct)
    arguments = vars(parser.parse_args())
    arguments.pop("command")(**arguments)
