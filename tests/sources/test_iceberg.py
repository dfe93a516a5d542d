import sys
from datetime import UTC, date, datetime

import pyarrow as pa
import pytest
from pyiceberg.catalog import load_catalog
from pyiceberg.manifest import DataFileContent
from pyiceberg.table.snapshots import Operation
from pyiceberg.table.update.snapshot import _FastAppendFiles
from pyiceberg.transforms import DayTransform, HourTransform, IdentityTransform, MonthTransform, YearTransform

from orca.errors import UsageError
from orca.project import Dataset, Iceberg
from orca.sources import iceberg
from tests.sources.follower import STORE, Follower

NAME = "landing.events"


@pytest.fixture
def catalog(tmp_path, monkeypatch):
    settings = {"uri": f"sqlite:///{tmp_path}/catalog.db", "warehouse": f"file://{tmp_path}"}
    for name, value in settings.items():
        monkeypatch.setenv(f"PYICEBERG_CATALOG__LAKE__{name.upper()}", value)
    with load_catalog("lake", **settings) as catalog:
        catalog.create_namespace("landing")
        yield catalog


@pytest.fixture
def follower(catalog, tmp_path):
    return Follower(iceberg, Dataset(NAME, iceberg=Iceberg("lake", NAME)), tmp_path)


@pytest.fixture
def table(catalog, follower):
    """Partitioned by day, and polled while empty."""
    table = create(catalog, days(1), DayTransform())
    assert follower.news() == ([], [])
    return table


def rows(*times):
    return pa.table({"at": times, "n": range(len(times))})


def days(*numbers):
    return rows(*(date(2024, 3, number) for number in numbers))


def create(catalog, like, transform, **how):
    table = catalog.create_table(NAME, like.schema, **how)
    if transform:
        with table.update_spec() as spec:
            spec.add_field("at", transform, "part")
    return table


def append(table, *numbers, **how):
    table.append(days(*numbers), **how)
    return table.current_snapshot().snapshot_id


def compact(table):
    """pyiceberg can't compact, so this rewrites each file as itself and calls that a replace."""
    files = [task.file for task in table.scan().plan_files()]

    class Replace(_FastAppendFiles):
        def _existing_manifests(self):
            return []

        def _summary(self, properties):
            return super()._summary(properties).model_copy(update={"operation": Operation.REPLACE})

    with table.transaction() as change, Replace(Operation.APPEND, change, table.io) as replace:
        for file in files:
            replace.append_data_file(file)
    assert table.current_snapshot().summary.operation is Operation.REPLACE


def expire(table, *ids):
    table.maintenance.expire_snapshots().by_ids(list(ids)).commit()


def test_every_append_is_found_and_compaction_is_not(table, follower):
    append(table, 1)
    compact(table)
    append(table, 2)
    assert follower.news() == (["2024-03-01", "2024-03-02"], [])
    compact(table)
    table.transaction().set_properties(owner="data").commit_transaction()
    table.append(days(1).slice(0, 0))
    assert follower.news() == ([], [])


def test_a_correction_names_only_its_day(table, follower):
    append(table, 1, 2, 2, 3)
    follower.poll()
    table.delete("at = '2024-03-02' and n = 1")
    assert follower.news() == (["2024-03-02"], [])
    table.overwrite(days(3), "at = '2024-03-03'")
    assert follower.news() == (["2024-03-03", "2024-03-03"], [])


def test_properties_name_the_keys_and_the_writer(table, follower):
    first = append(table, 1, snapshot_properties={"orca.partitions": "2024-02", "orca.store": STORE})
    append(table, 2, snapshot_properties={"orca.partitions": "soon", "orca.store": "another"})
    ours, theirs = follower.poll().found
    assert (ours.snapshot, ours.keys, ours.by_orca) == (str(first), "2024-02", True)
    assert ours.at == table.snapshot_by_id(first).timestamp_ms / 1000
    assert (theirs.keys, theirs.by_orca) == ("soon", False)


@pytest.mark.parametrize(
    ("transform", "value", "keys"),
    [
        (HourTransform(), datetime(2024, 3, 10, 7, 30), "2024-03-10T07"),
        (DayTransform(), datetime(2024, 3, 10, 7, 30), "2024-03-10"),
        (DayTransform(), datetime(2024, 3, 10, 7, tzinfo=UTC), "2024-03-10T00..2024-03-10T23"),
        (MonthTransform(), date(1969, 3, 10), "1969-03"),
        (YearTransform(), date(2024, 3, 10), "2024-01..2024-12"),
        (IdentityTransform(), date(2024, 3, 10), "2024-03-10"),
        (IdentityTransform(), date(9999, 12, 31), None),
        (IdentityTransform(), datetime(2024, 3, 10, 7, 30), "2024-03-10T07"),
        (IdentityTransform(), "2024-W05", "2024-W05"),
        (IdentityTransform(), "emea", None),
        (None, date(2024, 3, 10), None),
    ],
)
def test_keys_come_from_the_partitioning(catalog, follower, transform, value, keys):
    table = create(catalog, rows(value), transform)
    follower.poll()
    table.append(rows(value))
    assert follower.news() == ([keys], [])


def test_each_file_is_read_by_the_spec_it_was_written_under(catalog, follower):
    table = create(catalog, days(1), MonthTransform())
    append(table, 1)
    follower.poll()
    with table.update_spec() as spec:
        spec.remove_field("part").add_field("at", DayTransform(), "day")
    append(table, 2)
    table.delete()
    assert follower.news() == (["2024-03-02", "2024-03-02,2024-03"], [])


def test_the_first_poll_names_what_the_table_holds(catalog, follower):
    table = create(catalog, days(1), DayTransform())
    append(table, 1, 2, 3, 5, 6)
    table.delete("at = '2024-03-06'")
    assert follower.news() == (["2024-03-01..2024-03-03,2024-03-05"], [])


def test_a_branch_runs_nothing_until_main_reaches_it(table, follower):
    first = append(table, 1)
    follower.poll()
    table.manage_snapshots().create_branch(first, "audit").commit()
    append(table, 2, branch="audit")
    assert follower.news() == ([], [])
    table.manage_snapshots().set_current_snapshot(ref_name="audit").commit()
    assert follower.news() == (["2024-03-02"], [])


@pytest.mark.parametrize(("version", "covering"), [("2", "2024-03-02..2024-03-04"), ("1", "@all")])
def test_an_expired_gap_is_reported_and_the_rest_is_handled(catalog, follower, version, covering):
    table = create(catalog, days(1), DayTransform(), properties={"format-version": version})
    first = append(table, 1)
    follower.poll()
    ids = [append(table, day) for day in (2, 3, 4, 5)]
    expire(table, first, *ids[:-1])
    assert follower.news() == (["2024-03-05"], [covering])


def test_a_gap_that_hides_a_delete_could_be_any_key(table, follower):
    append(table, 1, 2)
    follower.poll()
    table.delete("at = '2024-03-01'")
    ids = [each.snapshot_id for each in table.snapshots()]
    append(table, 3)
    expire(table, *ids)
    assert follower.news() == (["2024-03-03"], ["@all"])


def test_expiring_only_what_was_seen_is_no_gap(table, follower):
    first = append(table, 1, 2)
    follower.poll()
    table.delete("at = '2024-03-01'")
    expire(table, first)
    assert follower.news() == (["2024-03-01"], [])


def test_a_rollback_and_its_undoing_are_reported(table, follower):
    first, _, third = (append(table, day) for day in (1, 2, 3))
    follower.poll()
    table.manage_snapshots().rollback_to_snapshot(first).commit()
    append(table, 9)
    assert follower.news() == (["2024-03-09"], ["2024-03-02..2024-03-03"])
    table.manage_snapshots().set_current_snapshot(third).commit()
    assert follower.news()[1] == ["2024-03-09", "2024-03-02..2024-03-03"]


def test_a_rollback_whose_snapshots_expired_could_be_any_key(table, follower):
    first, second = append(table, 1), append(table, 2)
    follower.poll()
    table.manage_snapshots().rollback_to_snapshot(first).commit()
    expire(table, second)
    assert follower.news() == ([], ["@all"])


def test_a_table_created_again_is_reported(catalog, table, follower):
    append(table, 1)
    follower.poll()
    catalog.drop_table(NAME)
    with pytest.raises(UsageError, match=r"has no table 'landing\.events'"):
        follower.poll()
    append(create(catalog, days(1), DayTransform()), 2)
    assert follower.news() == (["2024-03-02"], ["@all"])


def test_an_unknown_catalog_says_where_to_describe_it(tmp_path):
    with pytest.raises(UsageError, match=r"no catalog 'pond'; describe it in \.pyiceberg\.yaml"):
        Follower(iceberg, Dataset(NAME, iceberg=Iceberg("pond", NAME)), tmp_path).poll()


def test_a_missing_extra_is_named(follower, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyiceberg.catalog", None)
    with pytest.raises(UsageError, match=r"orca-pipelines\[iceberg\]"):
        follower.poll()


def test_polling_needs_no_pyarrow(table, follower):
    append(table, 1)
    assert follower.keys_without_pyarrow() == ["2024-03-01"]


def test_a_delete_file_names_its_day(table, follower):
    append(table, 1, 2)
    follower.poll()
    (task,) = table.scan("at = '2024-03-02'").plan_files()
    task.file[0] = DataFileContent.POSITION_DELETES  # pyiceberg writes none, and a poll opens none
    with table.transaction() as change, change.update_snapshot().fast_append() as files:
        files.append_data_file(task.file)
    assert follower.news() == (["2024-03-02"], [])
