"""Random histories lose nothing and double nothing.

The run is short and always the same unless SIMULATION_EXAMPLES, SIMULATION_MOVES (in each example) and
SIMULATION_SEED say otherwise, as `make simulate` does.
"""

import os
import re
from collections import Counter

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from orca import open_store
from orca.policy.ranges import coverage_range
from orca.reports.remedies import keys_command
from orca.state import Fact
from orca.store import schema
from tests.simulation.moves import Simulation

EXAMPLES = int(os.environ.get("SIMULATION_EXAMPLES", 12))
MOVES = int(os.environ.get("SIMULATION_MOVES", 40))
SEED = int(os.environ.get("SIMULATION_SEED", 0))
SCHEMA = "".join(migration.read_text() for migration in schema.MIGRATIONS)
REFERENCED = ["runs", "commits", "rebuilds", "pipelines"]  # emptied last, in this order
TABLES = [*sorted(set(re.findall(r"CREATE TABLE (\w+)", SCHEMA)) - {"head", *REFERENCED}), *REFERENCED]


def empty(url):
    with open_store(url) as store, store.db.transaction(write=True):
        for table in TABLES:
            store.db.query(f"DELETE FROM {table}")
        store.db.query("UPDATE head SET (last_run, last_commit, last_rebuild, last_place) = (0, 0, 0, 0)")


def simulate(url, root, examples, moves, seed_number):
    """Returns counts of what happened. A failure is shrunk only if SIMULATION_SHRINK is set: that is slow."""
    tally = Counter()

    @seed(seed_number)
    def machine():
        empty(url)
        return Simulation(url, root, tally)

    phases = [Phase.generate, *([Phase.shrink] if os.environ.get("SIMULATION_SHRINK") else [])]
    run_state_machine_as_test(
        machine,
        settings=settings(
            max_examples=examples,
            stateful_step_count=moves,
            phases=phases,
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
        ),
    )
    return tally


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("ORCA_HOME", str(tmp_path / "home"))


def test_nothing_is_lost_or_doubled(store_url, tmp_path):
    print(f"\nseed {SEED}")
    tally = simulate(store_url, tmp_path, EXAMPLES, MOVES, SEED)
    print(", ".join(f"{number:,} {what}" for what, number in sorted(tally.items())))
    for what in ("fill runs", "sensor runs", "schedule runs", "rebuild runs", "leases lost", "advice taken"):
        assert tally[what], f"the simulation had no {what}"


def left_though_done(world, state, now):
    return (
        coverage_range(state, now) - state.runs.live_keys - state.keys(Fact.TRIED) - state.keys(Fact.SKIPPED)
    )


def pending_unless_live(world, state, keys, now):
    world.save_pending(state, dict.fromkeys(keys - state.pending.keys - state.runs.live_keys, now))


def due_at_any_level(rebuild):
    return [entry for entry in rebuild.plan.values() if entry.run is None]


def mine_whoever_owns_it(executor, world):
    return list(world.running.values())


def broken_in_the_index_only(world, state, keys):
    world.note(state, Fact.BROKEN, keys & state.keys(Fact.UNFINISHED))


def command_without_options(inquiry, verb, at, *options):
    return keys_command(verb, at.state.name, inquiry.label(at))


BROKEN_RULES = {
    "inputs aren't awaited": ("orca.policy.readiness.gap_in", lambda *_: None, "early: .*its input"),
    "a break isn't recorded": ("orca.state.builds.note_unannounced", broken_in_the_index_only, "index: "),
    "why leaves out --stale": (
        "orca.reports.why_links.Inquiry.command",
        command_without_options,
        "advice: ",
    ),
    "a fill forgets what is done": ("orca.policy.fills.left_to_fill", left_though_done, "doubled: a fill"),
    "a live key isn't sensed": ("orca.engine.showing.add_pending", pending_unless_live, "lost: .*snapshot"),
    "levels don't wait": ("orca.engine.rebuilds.due_entries", due_at_any_level, "order: "),
    "no max_runs": ("orca.policy.starts.max_runs_hold", lambda state: None, "limit: .*over max_runs"),
    "limits are never full": ("orca.policy.limits.Usage.wait", lambda *_: None, "limit: .* took "),
    "no alarms": ("orca.engine.scheduler.Scheduler._set_alarm", lambda *_: None, "wake-up: "),
    "no fencing": ("orca.runtime.executor.Executor.mine", mine_whoever_owns_it, "doubled: "),
}
QUICKER_SEEDS = {"a live key isn't sensed": 2}  # seed 0 catches it too, after half a minute


@pytest.mark.stores("sqlite")
@pytest.mark.parametrize("rule", BROKEN_RULES)
def test_a_broken_rule_is_caught(rule, store_url, tmp_path, monkeypatch):
    target, broken, message = BROKEN_RULES[rule]
    monkeypatch.setattr(target, broken)
    with pytest.raises(AssertionError, match=f"^{message}"):
        simulate(store_url, tmp_path, examples=200, moves=25, seed_number=QUICKER_SEEDS.get(rule, 0))
