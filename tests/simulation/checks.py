"""The promises. Each message begins with the kind of fault: lost, doubled, limit, order, early, stale,
world, wake-up or livelock.
"""

from collections import Counter
from copy import copy
from unittest.mock import patch

from orca.engine.scheduler import Scheduler
from orca.state import Fact, Trigger
from orca.state.records import RANK
from orca.store import history, loading
from tests.sim import facts
from tests.simulation import inputs
from tests.simulation.graphs import identity
from tests.simulation.periods import DAY, HOUR, WHOLE

# As each thing happens.


def run_may_be_queued(oracle, run, now):
    spec = oracle.graph.specs[run.pipeline]
    if run.trigger in ("fill", "backfill", "sensor"):
        most = spec.settings["keys_per_run"] or (len(run.keys) if run.trigger == "sensor" else 1)
        assert len(run.keys) <= most, f"limit: {run} is over keys_per_run"
    if run.trigger == "fill":
        _fill_may_take(oracle, spec, run, now)
    elif run.trigger == "schedule":
        assert oracle.fires_unspent[run.pipeline, run.keys[0]] > 0, f"doubled: no fire is left for {run}"
    elif run.trigger == "rebuild":
        _earlier_levels_succeeded(oracle, run)


def _fill_may_take(oracle, spec, run, now):
    for key in run.keys:
        partition = spec.name, key
        assert key in spec.fill_range(now), f"limit: a fill took {partition}, which is out of its range"
        assert oracle.done.get(partition) != spec.data_version, f"doubled: a fill took {partition}, once done"
        assert spec.data_version not in oracle.tried[partition], f"doubled: a fill took {partition} again"
        assert partition not in oracle.skipped, f"doubled: a fill took {partition}, once skipped"
    fills = [r for r in oracle.runs.values() if r.is_live and (r.pipeline, r.trigger) == (spec.name, "fill")]
    going = [r for r in fills if r is run or not _waits(oracle, spec, r, now)]
    assert len(going) <= spec.settings["fill_max_runs"], f"limit: {run} is queued over fill_max_runs"


def _waits(oracle, spec, run, now):
    """Whether a run lacks an input or its predecessor, and so takes no slot."""
    return run.status != "running" and (
        inputs.missing_predecessor(oracle, spec, run.keys[0])
        or any(next(inputs.missing_inputs(oracle, spec, key, now), None) for key in run.keys)
    )


def _earlier_levels_succeeded(oracle, run):
    plan = oracle.rebuilds[run.rebuild]
    others = {r.pipeline: r.status for r in oracle.runs.values() if r.rebuild == run.rebuild and r is not run}
    assert run.pipeline not in others, f"doubled: {run} is its rebuild's second of that pipeline"
    for name, (level, _) in plan.items():
        if level < plan[run.pipeline][0]:
            assert others.get(name) == "succeeded", f"order: {run} is queued before {name} has succeeded"


def attempt_may_start(oracle, row, owners, now):
    run = oracle.runs[row.id]
    settings = run.spec.settings
    assert run.pipeline not in oracle.paused, f"limit: {run} started while paused"
    assert not run.spec.retired, f"limit: {run} started while retired"
    assert now >= run.not_before, f"limit: {run} started within its retry delay"
    running = [other for other in oracle.runs.values() if other.status == "running"]
    on_host = sum(owners[other.owner].host == owners[run.owner].host for other in running)
    assert on_host <= oracle.graph.host_max_runs, f"limit: {run} started on a full host"
    alike = sum(r.pipeline == run.pipeline and (r.trigger == "fill") == row.is_fill for r in running)
    limit = "fill_max_runs" if row.is_fill else "max_runs"
    assert alike <= settings[limit], f"limit: {run} started over {limit}"
    if row.rank == RANK[Trigger.FILL]:  # one that a fire shares has no window
        opens, closes = settings["fill_window"]
        hours = range(opens, closes if opens < closes else closes + 24)
        assert now % DAY // HOUR in [hour % 24 for hour in hours], f"limit: {run} started outside its window"


def process_may_begin(oracle, process, others):
    run = oracle.runs[process.run]
    assert (run.owner, run.attempts) == (process.owner, process.attempt), f"doubled: {run} isn't its owner's"
    assert process.pipeline == run.pipeline, f"lost: {run} runs a step of {process.pipeline}, not its own"
    siblings = [other for other in others if (other.run, other.attempt) == (process.run, process.attempt)]
    assert len(siblings) < run.spec.settings["parallel"], f"limit: {run} is over parallel"
    for other in others:
        if (other.node.host, other.pipeline) == (process.node.host, process.pipeline) and not other.stopping:
            assert not set(other.keys) & set(process.keys), f"doubled: {run} runs beside run {other.run}"


def keys_are_ready(oracle, process, now):
    run, spec = oracle.runs[process.run], oracle.graph.specs[process.pipeline]
    for key in process.keys:
        missing = list(inputs.missing_inputs(oracle, spec, key, now))
        assert not missing, f"early: {run} began {key} without its inputs {missing}"
        oracle.tally["keys gated"] += spec.sequential or spec.settings["wait_for_inputs"]
    # A gather step begins all its keys at once, so only the first can wait for another.
    before = inputs.missing_predecessor(oracle, spec, process.keys[0])
    # An attempt keeps its own order as it was defined when it began.
    if before and (run.spec.sequential or before not in run.keys):
        assert before in run.made, f"early: {run} began {process.keys[0]} before its predecessor"


def rebuild_reaches_every_window(oracle, dataset, named, plan, now):
    for name in oracle.graph.levels_from(dataset).keys() - {dataset}:
        missed = oracle.graph.specs[name].readers_of(named, now) - set(plan.get(name, ()))
        assert not missed, f"lost: a rebuild of {dataset} {named} leaves out {name} {missed}"


def history_follows_renames(oracle, rows):
    for row in rows:
        title = oracle.graph.specs[identity(row.pipeline)].title
        assert row.pipeline == title, f"lost: run {row.id} is of {row.pipeline}, which is now {title}"


def results_are_fenced(oracle, recorded, step_rows, snapshots):
    """A transaction records the successes of its owner's current attempts, once each, and no others."""
    expected = Counter((process.run, process.attempt, f"s{process.step}") for process in recorded)
    found = Counter(row[:3] for row in step_rows)
    assert not expected - found, f"lost: the results of {expected - found}"
    assert not found - expected, f"doubled: a replaced attempt recorded {found - expected}"
    # Each has a snapshot for what it reports, and may have one for its own keys.
    most = sum(1 + len(p.reports) for p in recorded if p.step == oracle.runs[p.run].spec.writer)
    assert len(snapshots) <= most, f"doubled: there are the snapshots {snapshots}, and at most {most} are due"


def fire_was_due(oracle, fire):
    assert fire in oracle.fires_due, f"doubled: the fire {fire} wasn't due"


# After a move.


def one_live_run_per_partition(store):
    with store.read():
        held = [(r.pipeline, key, r.id) for r in history.runs(store.db) if r.is_live for key in r.keys]
        claims = store.db.query("SELECT pipeline, key, run FROM claims")
    assert len({claim[:2] for claim in held}) == len(held), f"doubled: live runs share a partition: {held}"
    assert sorted(claims) == sorted(held), "world: the claims aren't those of the live runs"


def stale_is_exact(oracle, store):
    with store.read() as world:
        for spec in oracle.graph.specs.values():
            state = world.states[spec.title]
            keys = state.done & state.keys(Fact.STALE)
            stale = (world.labels(state.pipeline.partitions, keys) or [WHOLE]) if keys else []
            for (name, key), version in oracle.done.items():
                if (name, version) == (spec.name, spec.data_version):
                    found = key in stale
                    assert oracle.staleness.allows((name, key), found), f"stale: {name} {key} has {found}"


def world_is_as_stored(store):
    # Nothing here changes a World, and copying them would take most of the simulation's time.
    with store.read() as world, patch("tests.sim.deepcopy", lambda value: value):
        fresh = loading.load(store.db, store.id)
        fresh.last_ids = world.last_ids
        assert facts(world) == facts(fresh), "world: one that was kept differs from one freshly loaded"


def no_wake_up_is_missed(store, owner, now):
    """Where a runtime would now sleep, a new Scheduler finds nothing to do."""
    with store.read() as current:
        world = loading.load(store.db, store.id)
        world.last_ids = copy(current.last_ids)
    Scheduler().tick(world, owner, now)
    missed = [*world.journal.runs.values(), *world.journal.fires]
    assert not missed, f"wake-up: a runtime would sleep through {missed}"


# At rest.


def nothing_is_lost(oracle, now):
    assert not oracle.owed(now), f"lost: {'; '.join(oracle.owed(now))}"
