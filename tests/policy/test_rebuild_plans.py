import pytest

from orca.errors import UsageError
from orca.policy.rebuilds import plan_rebuild
from tests.sim import Sim, toml

PROJECT = (
    toml("daily", reads=["raw"], start="2024-01-10")
    + toml("weekly", reads=["raw"], partitions="weekly")
    + toml("monthly", reads=["daily"], partitions="monthly")
    + toml("share", reads=["monthly", "raw"])
    + toml("site", reads=["share"], partitions=None)
    + toml("unrelated", reads=["other"])
)


@pytest.mark.parametrize(
    "asked",
    [
        "raw 2024-02-15..2024-02-20",
        "raw 2024-02-15..2024-02-20 --widen",
        "raw 2024-03",
        "raw 2024-W05",
        "raw 2024-01-02,2024-02-01T23",
        "monthly 2024-01",
        "other 2024-03-16",
        "site 2024-01",
        "rew 2024-01",
    ],
)
def test_plan(store, snapshot, asked):
    """Asked on 2024-03-15."""
    sim = Sim(store, PROJECT)
    dataset, keys, *widen = asked.split()
    try:
        plan = plan_rebuild(sim.world, dataset, keys, sim.now, bool(widen))
    except UsageError as error:
        lines = [f"refused: {error}"]
    else:
        entries = plan.entries.values()
        lines = [
            f"{e.level} {e.pipeline} {sim.world.describe(e.kind, e.keys)}".strip() for e in entries
        ] + plan.notes
    assert "\n".join(lines) == snapshot
