"""One change runs each partition that it reaches once, and no reader starves."""

import os
import random
from datetime import date, timedelta
from itertools import pairwise
from unittest import mock

import pytest

from orca.policy import least_work
from orca.transactions.pruning import prune
from tests.correctness.scene import DAY, HOUR, MINUTE, Scene, fill, outside, sensor, step
from tests.correctness.timed import Timed
from tests.sim import failing, toml

sqlite_only = pytest.mark.stores("sqlite")
SEEDS = range(*map(int, os.environ.get("LEAST_WORK_SEEDS", "0 12").split()))
FIRST, LAST = date(2024, 1, 25), date(2024, 2, 5)
DAYS = [FIRST + timedelta(n) for n in range((LAST - FIRST).days + 1)]
BOUNDS = {"start": str(FIRST), "end": str(LAST)}


def uneven(rng):
    """From seconds to hours, so that many a partition waits for longer than `sensor_wait`."""
    usual = {}
    return lambda name: usual.setdefault(name, rng.choice([5, 90, 1200, 7000])) * rng.uniform(0.3, 3)


def slots(most):
    return f"[runtime]\nmax_runs = {most}\n"


@sqlite_only
@pytest.mark.parametrize("seed", range(3))
def test_a_lattice_of_sensors_runs_each_partition_once(store, seed):
    rng, levels, width = random.Random(seed), 5, 4
    config = slots(rng.choice([2, 8])) + "".join(
        sensor(f"p{n}_{i}", *([f"p{n - 1}_{i}", f"p{n - 1}_{(i + 1) % width}"] if n else ["x"]))
        for n in range(levels)
        for i in range(width)
    )
    sim = Timed(store, config, uneven(rng))
    for rerun in (1, 2):
        sim.commit("x", f"{FIRST}..{LAST}")
        sim.play()
        assert list(sim.executions().values()) == [rerun] * levels * width * len(DAYS)


@sqlite_only
def test_a_join_of_fills_of_uneven_pace_runs_each_day_once(store):
    names = [f"f{n}" for n in range(5)]
    fills = "".join(toml(name, fills="all", **BOUNDS) for name in names)
    paces = {"f0": 10, "f1": 300, "f2": 2000, "f3": 5000, "f4": 9000}
    readers = sensor("join", *names) + sensor("total", *names, partitions=None)
    sim = Timed(store, slots(8) + fills + readers, lambda name: paces.get(name, 1))
    sim.play()
    assert [key for name, key, _, _ in sim.spans if name == "join"] == list(map(str, DAYS))
    assert sim.executions()["total", ""] == 1


def random_project(rng):
    """Its orca.toml, and for each pipeline its kind and its (input, lookback) pairs."""
    config, shape = slots(rng.choice([1, 3, 20])), {}
    for n in range(rng.randint(4, 10)):
        kind = rng.choice(["daily"] * 4 + ["monthly", None]) if n > 1 else "daily"
        sources = ["x", *(name for name, (each, _) in shape.items() if each == "daily" or kind != "daily")]
        sources = [name for name in sources if kind is None or shape.get(name, ["daily"])[0]]
        chosen = rng.sample(sources, min(len(sources), rng.randint(1, 3)))
        reads = [(name, rng.choice([0, 0, 0, 2]) if kind == "daily" else 0) for name in chosen]
        keys = {"keys_per_run": rng.choice([None, 1, 3]), "max_runs": rng.choice([1, 3])} if kind else {}
        if kind == "daily":
            keys |= BOUNDS | {"parallel": rng.choice([1, 2]), "sequential": rng.choice([None] * 4 + [True])}
        entries = [{"dataset": name, "lookback": back} if back else name for name, back in reads]
        config += sensor(f"p{n}", *entries, partitions=kind, priority=rng.choice([0, 0, 5]), **keys)
        shape[f"p{n}"] = (kind, [*reads, *([(None, len(DAYS))] if keys.get("sequential") else [])])
    return config, shape


def reached(shape, changed):
    """The least that a change to those days of `x` must run, worked out on plain dates."""
    days, least = {"x": set(changed)}, set()
    for name, (kind, reads) in shape.items():
        days[name] = set()
        for source, back in reads:  # a source of None is the pipeline's own sequence
            days[name] |= {day + timedelta(n) for day in days[source or name] for n in range(back + 1)}
            days[name] &= set(DAYS)
        least |= {(name, {"daily": str(day), "monthly": str(day)[:7], None: ""}[kind]) for day in days[name]}
    return least


@sqlite_only
@pytest.mark.parametrize("seed", SEEDS)
def test_one_change_runs_what_it_reaches_once_in_a_random_project(store, seed):
    rng = random.Random(seed)
    config, shape = random_project(rng)
    sim = Timed(store, config, uneven(rng))
    for changed in (DAYS, rng.sample(DAYS, 1), rng.sample(DAYS, 4)):
        sim.spans.clear()
        sim.commit("x", ",".join(map(str, changed)))
        sim.play()
        assert sim.executions() == dict.fromkeys(reached(shape, changed), 1), config


@sqlite_only
def test_a_reader_of_many_writers_asks_few_of_them_at_each_step(store, monkeypatch):
    names, asked, behind = [f"w{n:02}" for n in range(60)], [], least_work.behind
    monkeypatch.setattr(least_work, "behind", lambda *given: asked.append(1) or behind(*given))
    writers = "".join(fill(name, "2024-03-01", end="2024-03-01") for name in names)
    sim = Timed(store, slots(1) + writers + sensor("all", *names), lambda name: 1)
    sim.play()
    assert sim.executions()["all", "2024-03-01"] == 1
    assert len(asked) < 4 * len(names)


def test_a_sensor_keeps_all_its_slots_busy(store):
    sim = Timed(store, sensor("a", "x", max_runs=2), lambda name: MINUTE)
    began = sim.now
    sim.commit("x", f"{FIRST}..{LAST}")
    sim.play()
    assert sim.now - began == len(DAYS) / 2 * MINUTE


def test_a_fill_waits_for_a_rerun_that_is_two_levels_up(store):
    chain = sensor("a", "x") + sensor("b", "a")
    sim = Timed(store, chain, lambda name: 2 * HOUR)
    sim.commit("x", "2024-03-01")
    sim.play()
    sim.register(chain + fill("c", "2024-03-01", end="2024-03-01", reads=["b"]))
    sim.commit("x", "2024-03-01")
    sim.play(90 * MINUTE)
    assert sim.why_text("c", "2024-03-01").splitlines()[0].endswith("waits for a, upstream")
    assert sim.fill("c").idle == "2024-03-01 waits for a, upstream"
    sim.play()
    assert [name for name, *_ in sim.spans] == ["a", "b", "a", "b", "c"]
    assert sim.states("c") == {"done": "03-01"}


def test_a_lookback_on_one_input_does_not_widen_another(store):
    wide = {"dataset": "b", "lookback": 30}
    config = sensor("a", "x") + toml("b", start="2024-03-01") + sensor("c", "a", "y", wide)
    sim = Timed(store, config, lambda name: DAY if name == "a" else 1)
    sim.commit("x", "2024-03-01")
    sim.commit("y", "2024-03-02")
    sim.play(MINUTE)
    assert [(name, key) for name, key, _, _ in sim.spans] == [("a", "2024-03-01"), ("c", "2024-03-02")]


@pytest.mark.parametrize("stall", ["pause", "retry"])
def test_stalled_work_holds_a_partition_only_for_sensor_wait(store, stall):
    config = sensor("a", "x", retries=1, retry_delay="1d") + sensor("b", "a")
    sim = Scene(store, config + toml("c", reads=["b"], sensor_wait="10m"))
    sim.commit("x", "2024-03-01")
    sim.settle(0)
    sim.pause("a", stall == "pause")
    sim.commit("x", "2024-03-01")
    sim.start("c", "2024-03-01")
    sim.wait(9 * MINUTE, every=MINUTE, fail=failing("a"))
    assert sim.ran("c") == []
    assert "waits for a, upstream, or until sensor_wait runs out at 2024-03-15 12:10" in sim.why_text(
        "c", "2024-03-01"
    )
    assert sim.scheduler.next_alarm == sim.now + MINUTE
    sim.wait(MINUTE, every=MINUTE)
    assert sim.ran("c") == ["03-01"]


def test_a_day_that_has_long_been_stuck_makes_no_later_run_late(store):
    config = outside("y", start="2024-03-01") + sensor("a", "x", "y") + sensor("all", "a", partitions=None)
    sim = Scene(store, config)
    sim.commit("x", "2024-03-01")
    sim.wait(2 * HOUR)
    for dataset in "xy":
        sim.commit(dataset, "2024-03-02")
    sim.settle()
    assert sim.order() == ["a 03-02", "all"]


def test_moving_work_holds_a_fire_only_for_sensor_wait(store):
    report = toml("report", partitions=None, schedule="0 0 * * *", reads=["b"], sensor_wait="20m")
    seconds = {"a": 1}
    sim = Timed(store, sensor("a", "x") + sensor("b", "a") + report, lambda name: seconds.get(name, 1))
    sim.commit("x", "2024-03-15")
    sim.play()
    sim.at("2024-03-15T23:50:00Z")
    seconds["a"], midnight = 5 * HOUR, sim.now + 10 * MINUTE
    sim.commit("x", "2024-03-15")
    sim.play(HOUR)
    assert [start for name, _, start, _ in sim.spans if name == "report"] == [midnight + 20 * MINUTE]


@pytest.mark.parametrize("reader", [{}, {"partitions": None}, {"partitions": "monthly"}])
def test_a_reader_goes_between_endless_reruns_and_never_beside_one(store, reader):
    config = sensor("a", "x") + sensor("b", "a", max_runs=2) + sensor("c", "b", **reader)
    sim = Timed(store, slots(8) + config, lambda name: 7 * MINUTE)
    for _ in range(72):  # six hours of it
        sim.commit("x", "2024-03-01")
        sim.play(5 * MINUTE)
    for reader, writer, least in (("b", "a", 4), ("c", "b", 2)):
        starts = [start for name, _, start, _ in sim.spans if name == reader]
        assert least <= len(starts) <= 6
        writes = [(start, end) for name, _, start, end in sim.spans if name == writer]
        assert not any(start <= at < end for at in starts for start, end in writes)


def test_a_writer_says_that_it_lets_a_starved_reader_go_first(store):
    sim = Timed(store, sensor("a", "x") + sensor("b", "a"), lambda name: 7 * MINUTE)
    while not any(name == "b" for name, *_ in sim.spans):
        sim.commit("x", "2024-03-01")
        sim.play(5 * MINUTE)
    first, then = sim.why_text("a", "2024-03-01").splitlines()[:2]
    assert "lets b go first, as reruns have held that for its sensor_wait" in first
    assert "b 2024-03-01" in then


def test_a_paused_reader_holds_up_no_writer(store):
    sim = Timed(store, sensor("a", "x") + sensor("b", "a"), lambda name: 10 * MINUTE)
    sim.pause("b")
    for _ in range(36):
        sim.commit("x", "2024-03-01")
        sim.play(5 * MINUTE)
    assert sim.executions() == {("a", "2024-03-01"): 19}


def test_a_reader_that_a_rejection_holds_holds_up_no_writer(store):
    rejected = fill("empty", "2024-03-01", end="2024-03-01", expect={"rows": {"min": 1}})
    config = rejected + sensor("a", "x") + sensor("b", "a", "empty", wait_for_inputs=False)
    sim = Timed(store, config, lambda name: 10 * MINUTE)
    for _ in range(36):
        sim.commit("x", "2024-03-01")
        sim.play(5 * MINUTE)
    assert sim.executions() == {("a", "2024-03-01"): 19, ("empty", "2024-03-01"): 1}


def test_a_schedule_that_is_always_running_starves_no_reader(store):
    poll = toml("a", partitions=None, schedule="* * * * *", priority=9)
    sim = Timed(store, poll + sensor("b", "a", partitions=None), lambda name: 90)
    sim.play(4 * HOUR)
    assert sim.executions()["b", ""] == 3


def test_endless_rebuilds_starve_no_reader(store):
    sim = Timed(store, sensor("a", "x") + sensor("b", "a"), lambda name: 7 * MINUTE)
    for _ in range(18):  # an hour and a half of it
        sim.rebuild("x", "2024-03-01")
        sim.play(5 * MINUTE)
    assert sim.executions()["b", "2024-03-01"] == 1


def test_a_fire_lets_a_starved_reader_go_first_only_for_its_own_sensor_wait(store):
    fast = toml("fast", partitions=None, schedule="*/10 * * * *", sensor_wait="15m")
    others = sensor("slow", "x", partitions=None) + sensor("both", "fast", "slow", partitions=None)
    sim = Timed(store, slots(8) + fast + others, lambda name: 3 * HOUR if name == "slow" else MINUTE)
    sim.commit("x")
    sim.play(3 * HOUR + 5 * MINUTE)
    starts = [start for name, _, start, _ in sim.spans if name == "fast"]
    assert max(later - earlier for earlier, later in pairwise(starts)) == (10 + 15) * MINUTE
    first = {name: (start, end) for name, _, start, end in reversed(sim.spans)}
    assert first["both"][0] == first["slow"][1]


def test_a_sequence_that_is_retired_while_it_runs_finishes_its_run(store):
    kept = sensor("a", "x")
    sim = Timed(store, kept + sensor("b", "y", sequential=True, start="2024-03-01"), lambda name: MINUTE)
    sim.commit("y", "2024-03-01..2024-03-03")
    sim.play(30)
    sim.register(kept)
    sim.play()
    assert sim.runs("b") == ["b sensor succeeded 2024-03-01..2024-03-03"]


@sqlite_only
def test_a_writer_asks_only_its_own_starved_readers(store):
    config = "".join(
        sensor(f"p{n}_{i}", "x", *([f"p{n - 1}_0", f"p{n - 1}_1"] if n else []))
        for n in range(6)
        for i in range(2)
    )
    sim = Timed(store, slots(8) + config, lambda name: 7 * MINUTE if name.startswith("p0") else 10)
    while not sim.world.starving:
        sim.commit("x", "2024-03-01..2024-03-02" if len(sim.spans) == 6 else "2024-03-01")
        if not sim.world.starving:
            sim.play(5 * MINUTE)
    world, top = sim.world, sim.world.states["p0_0"]
    assert len(world.starving) == 10
    with mock.patch.object(least_work, "_next_to_run", wraps=least_work._next_to_run) as asked:
        assert least_work.held_keys(world, top, top.pending.keys, sim.now)
    assert asked.call_count == 2


def test_a_reader_goes_when_the_window_closes_on_a_fill_that_it_waits_for(store):
    days = fill("b", "2024-03-01", end="2024-03-01", reads=["a"], fill_window="12..14")
    config = sensor("a", "x") + days + toml("c", partitions=None, reads=["b"])
    sim = Timed(store, config, lambda name: 5 * HOUR if name == "a" else 1)
    sim.commit("x", "2024-03-01")
    sim.start("c")
    closes = sim.now + 2 * HOUR
    sim.play(3 * HOUR)
    assert [start for name, _, start, _ in sim.spans if name == "c"] == [closes]


def test_a_reader_that_a_fill_far_upstream_starves_starts_in_the_same_tick(store):
    config = fill("a", "2024-03-14") + fill("b", "2024-03-14", reads=["a"])
    sim = Scene(store, config + toml("c", partitions="monthly", reads=["b"]))
    sim.start("c", "2024-03")
    (slow,) = sim.tick()
    sim.at("2024-03-16T01:00:00Z")
    sim.tick()
    sim.tick()
    sim.finish(slow.id)
    assert sim.tick()[0].pipeline == "c"


@pytest.mark.parametrize(("reader_starts", "runs"), [(30, 2), (150, 1)])
def test_a_snapshot_that_is_shown_late_runs_a_reader_only_if_it_began_before_it(store, reader_starts, runs):
    class FailingTest(Timed):
        def fails(self, world, run, task):
            return (task.step.name, world.describe(run.kind, task.keys)) == ("test", "2024-02-02")

    days = toml("a", keys_per_run=2, steps=[step("build", writes=["a"]), step("test")])
    month = sensor("month", "a", partitions="monthly", wait_for_inputs=False, sensor_wait=0)
    sim = FailingTest(store, days + month, lambda name: MINUTE if name == "a" else 1)
    sim.backfill("a", "2024-02-01..2024-02-02")
    sim.play(reader_starts)
    sim.start("month", "2024-02")
    sim.play()
    assert sim.states("a") == {"done": "02-01", "failed": "02-02"}
    assert sim.executions()["month", "2024-02"] == runs
    sim.run("month", "2024-02")
    prune(store, None, sim.now)
    assert not store.db.query("SELECT * FROM ledger WHERE fact = 'read_unseen'")
