from pathlib import Path

import pytest

from orca.compile import compile_text
from orca.partitions import Kind
from orca.transactions import datasets, pipelines, runs
from orca.transactions.registering import register
from tests.correctness.scene import sensor, step
from tests.correctness.timed import Timed
from tests.sim import Sim, declared, facts, failing, toml

KEYS = {"start": "2024-03-10", "fills": "all", "reads": ["raw"], "writes": ["out"], "schedule": "@daily"}


def test_a_renamed_pipeline_keeps_its_ledger_history_and_work_in_hand(store):
    sim = Sim(store, toml("old", **KEYS))
    sim.settle(fail=failing("2024-03-11"))
    datasets.rebuild(store, "raw", "2024-03-12", sim.now)
    sim.tick()
    sim.register(toml("new", renamed_from="old", **KEYS))
    assert facts(sim.world) == facts(store.scratch())
    runs.resume(store, 2, sim.now)
    sim.settle()
    assert list(sim.world.states) == ["new"]
    assert len(sim.runs("new")) == len(sim.runs()) == 6
    assert (sim.fill("new").done, sim.world.rebuilds) == (5, {})


def test_the_old_name_starts_afresh_and_a_dataset_of_that_name_is_untouched(store):
    reader = toml("reader", reads=["old"], wait_for_inputs=True)
    sim = Sim(store, toml("old", **KEYS) + reader)
    pipelines.mark(store, "old", "@all", "done", sim.now)
    datasets.commit(store, "old", "2024-03-01", None, sim.now)
    sim.register(toml("new", renamed_from="old", **KEYS) + reader)
    sim.register(toml("new", **KEYS) + toml("old", **KEYS) + reader)
    store.scratch()
    assert (sim.fill("new").done, sim.fill("old").done) == (5, 0)
    runs.start(store, "reader", "2024-03-01", sim.now)
    assert "reader" in [run.pipeline for run in sim.tick()]


def test_a_rename_is_a_change_that_retires_nothing_and_one_too_late_warns(store):
    sim = Sim(store, toml("old", **KEYS) + toml("spare"))
    renamed = compile_text(
        declared(toml("new", renamed_from="old", **KEYS) + toml("spare")), Path("/project")
    )
    assert register(store, renamed, sim.now).changes == [
        {"pipeline": "new", "action": "change", "keys": [{"key": "name", "old": "old", "new": "new"}]}
    ]
    too_late = compile_text(declared(toml("new", renamed_from="spare", **KEYS)), Path("/project"))
    assert "has a ledger of its own" in register(store, too_late, sim.now, may_retire=True).warnings[-1]


@pytest.mark.parametrize("seconds", [90, 150])
def test_a_reader_is_renamed_as_its_running_writer_changes_kind(store, seconds):
    days = {"keys_per_run": 2, "steps": [step("build", writes=["a"]), step("test")]}
    sim = Timed(store, toml("a", **days) + sensor("old", "a"), lambda name: 60)
    sim.backfill("a", "2024-02-01..2024-02-02")
    sim.play(seconds)
    sim.register(toml("a", partitions="hourly", **days) + sensor("new", "a", renamed_from="old"))
    world = sim.world
    finished = ["2024-02-01"] if seconds > 120 else []
    assert world.labels(Kind.DAILY, world.states["new"].pending.keys) == finished
