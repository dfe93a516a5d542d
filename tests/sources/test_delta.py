import json
import shutil
from datetime import UTC, date, datetime

import pyarrow as pa
import pytest
from deltalake import CommitProperties, DeltaTable, write_deltalake

from orca.errors import UsageError
from orca.project import Dataset
from orca.sources import delta
from tests.sources.bucket import bucket
from tests.sources.follower import STORE, Follower


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my events"


@pytest.fixture
def follower(tmp_path):
    return Follower(delta, Dataset("events", delta="my events"), tmp_path)


def write(path, *days, properties=None, mode="append", **how):
    rows = pa.table({"day": [date(2024, 3, day) for day in days], "n": range(len(days))})
    commit = CommitProperties(custom_metadata=properties)
    write_deltalake(path, rows, partition_by=["day"], mode=mode, commit_properties=commit, **how)


def clean_log(path):
    """Leaves only the newest version, as cleanup does once the others are old enough."""
    table = DeltaTable(path)
    table.create_checkpoint()
    for version in range(table.version()):
        (path / "_delta_log" / f"{version:020}.json").unlink()


def test_every_write_is_found_and_upkeep_is_not(path, follower):
    write(path, 1, 2, 4)
    assert follower.news() == (["2024-03-01..2024-03-02,2024-03-04"], [])
    write(path, 1)
    assert DeltaTable(path).optimize.compact()["numFilesRemoved"] == 2
    write(path, 2, mode="overwrite", predicate="day = '2024-03-02'")
    DeltaTable(path).delete("day = '2024-03-04'")
    assert follower.news() == (["2024-03-01", "2024-03-02", "2024-03-04"], [])
    assert DeltaTable(path).vacuum(0, dry_run=False, enforce_retention_duration=False)
    DeltaTable(path).alter.set_table_description("events")
    assert follower.news() == ([], [])


def test_restore_changes_data(path, follower):
    write(path, 1, 2)
    write(path, 3)
    DeltaTable(path).delete("day = '2024-03-01'")
    follower.poll()
    DeltaTable(path).restore(0)
    assert follower.news() == (["2024-03-01,2024-03-03"], [])


def test_properties_name_the_keys_and_the_writer(path, tmp_path):
    follower = Follower(delta, Dataset("events", delta=path.as_uri()), tmp_path)
    DeltaTable.create(path, pa.schema({"day": pa.date32(), "n": pa.int64()}), partition_by=["day"])
    assert follower.news() == ([], [])
    write(path, 1, properties={"orca.partitions": "2024-02", "orca.store": STORE})
    write(path, 2, properties={"userMetadata": json.dumps({"orca.partitions": "2024-01"})})
    write(path, 3, properties={"orca.store": "another", "userMetadata": "nightly"})
    found = follower.poll().found
    assert [(each.keys, each.by_orca) for each in found] == [
        ("2024-02", True),
        ("2024-01", False),
        ("2024-03-03", False),
    ]
    assert found[-1].at == next(DeltaTable(path).history())["timestamp"] / 1000


@pytest.mark.parametrize(
    ("partition", "keys"),
    [
        ({"year": 2024, "month": 3, "day": 9}, "2024-03-09"),
        ({"at": datetime(2024, 3, 9, 7, 30, tzinfo=UTC)}, "2024-03-09T07"),
        ({"region": "emea", "month": "2024-03"}, "2024-03"),
        ({"sold": date(2024, 3, 9), "loaded": date(2024, 4, 1)}, "2024-03-09"),
        ({"region": "emea"}, None),
        ({}, None),
    ],
)
def test_keys_come_from_the_partitioning(path, follower, partition, keys):
    for _ in ("the first poll", "a later one"):
        rows = pa.Table.from_pylist([partition | {"n": 1}])
        write_deltalake(path, rows, partition_by=list(partition) or None, mode="append")
        assert follower.news() == ([keys], [])


@pytest.mark.parametrize(("deletes", "covering"), [(False, "2024-03-02..2024-03-03"), (True, "@all")])
def test_a_cleaned_gap_is_reported_and_the_rest_is_handled(path, follower, deletes, covering):
    write(path, 1)
    follower.poll()
    if deletes:
        DeltaTable(path).delete("day = '2024-03-01'")
    for day in (2, 3, 5):
        write(path, day)
    clean_log(path)
    assert follower.news() == (["2024-03-05"], [covering])


def test_cleaning_only_what_was_seen_is_no_gap(path, follower):
    write(path, 1)
    follower.poll()
    write(path, 2)
    clean_log(path)
    assert follower.news() == (["2024-03-02"], [])


def test_a_table_created_again_has_new_snapshot_ids(path, follower):
    write(path, 1)
    follower.poll()
    write(path, 2)
    (old,) = follower.poll().found
    shutil.rmtree(path)
    with pytest.raises(UsageError, match="no Delta table at my events"):
        follower.poll()
    assert not path.exists()
    write(path, 1)
    write(path, 2)
    polled = follower.poll()
    assert [each.keys for each in (*polled.found, *polled.notices)] == ["2024-03-01", "2024-03-02", "@all"]
    assert old.snapshot not in [each.snapshot for each in polled.found]


def test_polling_needs_no_pyarrow(path, follower):
    write(path, 1)
    follower.poll()
    write(path, 2)
    assert follower.keys_without_pyarrow() == ["2024-03-02"]


def test_column_mapping_keeps_the_calendar_columns(path, follower):
    rows = pa.table({"year": [2024], "month": [3], "n": [1]})
    mapping = {"delta.columnMapping.mode": "name"}
    write_deltalake(path, rows, partition_by=["year", "month"], configuration=mapping)
    assert follower.news() == (["2024-03"], [])
    write_deltalake(path, rows, mode="append")
    assert follower.news() == (["2024-03"], [])


def test_a_table_in_an_object_store_is_read_alike(tmp_path, monkeypatch):
    path = tmp_path / "lake" / "events"
    follower = Follower(delta, Dataset("events", delta="s3://lake/events"), tmp_path)
    write(path, 1)
    with bucket(tmp_path) as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        assert follower.news() == (["2024-03-01"], [])
        write(path, 2)
        write(path, 3)
        clean_log(path)
        DeltaTable(path).delete("day = '2024-03-03'")
        assert follower.news() == (["2024-03-03", "2024-03-03"], ["2024-03-02"])


def test_a_write_to_a_day_and_to_the_null_partition_tells_of_both(path, follower):
    write(path, 1)
    follower.poll()
    write_deltalake(path, pa.table({"day": [date(2024, 3, 2), None], "n": [1, 2]}), mode="append")
    timed, rest = follower.poll().found
    assert (timed.keys, rest.keys, rest.snapshot) == ("2024-03-02", None, timed.snapshot)
