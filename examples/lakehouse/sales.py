"""The steps. Each replaces one file, so it is safe to repeat."""

from pathlib import Path

import duckdb
from pyiceberg.catalog import load_catalog
from pyiceberg.expressions import EqualTo

from orca.step import Context


def daily(context: Context) -> None:
    table = load_catalog("lake").load_table("shop.orders")
    orders = duckdb.from_arrow(table.scan(EqualTo("day", context.partition)).to_arrow())
    sales = orders.aggregate("product, count(*) AS orders, sum(cents) AS cents")
    save(sales, Path(f"out/daily/{context.partition}.csv"))


def monthly(context: Context) -> None:
    columns = {"product": "VARCHAR", "orders": "BIGINT", "cents": "BIGINT"}
    days = duckdb.read_csv(f"out/daily/{context.partition}-*.csv", header=True, columns=columns)
    sales = days.aggregate("product, sum(orders) AS orders, sum(cents) AS cents")
    save(sales, Path(f"out/monthly/{context.partition}.csv"))


def save(sales: duckdb.DuckDBPyRelation, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    draft = path.with_suffix(".draft")
    sales.order("product").write_csv(str(draft))
    draft.replace(path)
