import pytest

from tests.chaos.run import run_chaos
from tests.chaos.tally import tally

CLEAN = """\
start raw k 1 1 1
start raw k 1 2 2
end raw k 1 2 3
start fast k 2 1 4
start slow k 3 1 4
end fast k 2 1 5
end slow k 3 1 6
start join k 4 1 7
end join k 4 1 8""".splitlines()


def test_a_short_chaos_run_loses_nothing_and_doubles_nothing(tmp_path, store_kind):
    lost, doubled, figures = run_chaos(tmp_path, store_kind, seed=1, kills=16)
    assert {name: found for name, found in (lost | doubled).items() if found} == {}
    assert figures["steps repeated"] > 0


@pytest.mark.parametrize(
    ("change", "faults"),
    [
        ({}, []),
        ({"done": []}, ["partitions not done"]),
        ({"lines": []}, ["partitions not done"]),
        ({"lines": CLEAN[:-1]}, ["snapshots not answered"]),
        ({"outside": [("k", 4.5)]}, ["snapshots not answered"]),
        ({"lines": [*CLEAN, "start raw k 5 1 9"]}, ["partitions in two fill runs"]),
        ({"lines": [*CLEAN, "overlap raw k 1 2 2"]}, ["steps beside themselves"]),
        ({"successes": [(1, "main", 0)] * 2}, ["successes recorded twice"]),
    ],
)
def test_the_tally_sees_each_kind_of_fault(change, faults):
    clean = {"lines": CLEAN, "keys": ["k"], "outside": [], "done": ["k"], "successes": []}
    lost, doubled, _ = tally(**clean | change)
    assert [name for name, found in (lost | doubled).items() if found] == faults
