"""The lakehouse example, run by the commands in its own README."""

import pytest

from tests.examples.following import bash, copy_of, follow_readme, outputs


@pytest.fixture
def project(tmp_path, store_url):
    project = copy_of("lakehouse", tmp_path, store_url)
    project.env["PYICEBERG_HOME"] = str(project.path)
    return project


def test_an_outside_correction_reruns_that_day_and_its_month(project):
    first = follow_readme(project, "Run it")
    assert first == [
        ("daily", "sensor", "succeeded", "2024-02-28", "2024-02-29", "2024-03-01"),
        ("monthly", "sensor", "succeeded", "2024-02", "2024-03"),
    ]
    assert project.lines("out/monthly/2024-02.csv")[1:] == ["coffee,57,17100", "tea,4,1000"]
    assert project.lines("out/monthly/2024-03.csv")[1:] == ["coffee,1,300", "tea,2,500"]
    before = outputs(project)

    assert follow_readme(project, "Correct one day")[len(first) :] == [
        ("daily", "sensor", "succeeded", "2024-02-28"),
        ("monthly", "sensor", "succeeded", "2024-02"),
    ]
    after = outputs(project)
    rewritten = {name for name in after if name.endswith(".csv") and after[name] != before.get(name)}
    assert rewritten == {"daily/2024-02-28.csv", "monthly/2024-02.csv"}
    assert project.lines("out/daily/2024-02-28.csv")[1:] == ["coffee,8,2400", "tea,5,1250"]
    assert project.lines("out/monthly/2024-02.csv")[1:] == ["coffee,37,11100", "tea,7,1750"]


def test_tables_that_a_step_writes_start_their_readers_once(project):
    project.write("""
        [defaults]
        partitions = "daily"
        [datasets.orders]
        iceberg = { catalog = "lake", table = "shop.orders" }
        [datasets.copies]
        delta = "out/copies"
        [pipelines.load]
        writes = ["orders", "copies"]
        call = "load:load"
        [pipelines.read]
        sensor = true
        reads = ["orders", "copies"]
        run = "echo $ORCA_PARTITION >> read.txt"
    """)
    project.write(
        """
        from deltalake import CommitProperties, DeltaTable, write_deltalake
        from pyiceberg.catalog import load_catalog
        import shop

        def load(context):
            properties = context.properties if context.partition == "2024-03-01" else {}
            rows = shop.orders(context.start.date(), 1, 1)
            load_catalog("lake").load_table(shop.TABLE).append(rows, snapshot_properties=properties)
            commit = CommitProperties(custom_metadata=properties)
            write_deltalake("out/copies", rows, mode="append", commit_properties=commit)

        if __name__ == "__main__":
            shop.create()
            DeltaTable.create("out/copies", shop.SCHEMA, partition_by=["day"])
        """,
        "load.py",
    )
    commands = """
        python load.py
        orca run --until-idle
        orca start load 2024-03-01..2024-03-02
        orca run --until-idle
        python shop.py append 2024-03-09
        orca run --until-idle
    """
    done = bash(project, "-e", "-c", commands)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "can't poll" not in done.stdout + done.stderr
    # The outside append shows that the last poll went past the step's own snapshots.
    assert project.lines("read.txt") == ["2024-03-01", "2024-03-02", "2024-03-09"]
