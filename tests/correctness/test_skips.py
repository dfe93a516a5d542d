"""A key that is skipped, or has left its range, is not run and holds nothing up."""

import pytest

from orca.handlers import queries
from tests.correctness.scene import HOUR, LATE_FEBRUARY, Scene, fill, outside, sensor, step
from tests.correctness.timed import Timed
from tests.sim import failing, toml

pytestmark = pytest.mark.stores("sqlite")

FIVE = "2024-03-10..2024-03-14"


@pytest.mark.parametrize("trigger", ["start", "backfill", "fill", "sensor"])
def test_skipping_a_day_that_has_no_input_lets_its_sequence_go_on(store, trigger):
    how = {"fill": {"fills": "all"}, "sensor": {"sensor": True}}
    rules = {"sequential": True, "wait_for_inputs": True, "keys_per_run": 5, **how.get(trigger, {})}
    sim = Scene(store, toml("a", start="2024-03-10", reads=["x"], **rules))
    sim.commit("x", "2024-03-10,2024-03-12..2024-03-14")
    if trigger not in how:
        getattr(sim, trigger)("a", FIVE)
    sim.settle()
    assert sim.ran("a") == ["03-10"]
    sim.mark("a", "2024-03-11", "skipped")
    sim.settle()
    assert sim.ran("a") == ["03-10", "03-12", "03-13", "03-14"]
    assert sim.states("a") == {"done": "03-10,03-12..03-14", "skipped": "03-11"}


@pytest.mark.parametrize("sequential", [False, True])
def test_a_retry_does_not_run_a_skipped_key(store, sequential):
    sim = Scene(store, toml("a", start="2024-03-12", retries=3, sequential=sequential))
    sim.run("a", "2024-03-12..2024-03-14", fail=failing("2024-03-13"))
    sim.mark("a", "2024-03-13", "skipped")
    sim.wait(2 * HOUR, fail=failing("2024-03-13"))
    assert sim.ran("a") == ["03-12", "03-13", "03-14"]
    assert (sim.states("a"), sim.needs_person()) == ({"done": "03-12,03-14", "skipped": "03-13"}, [])


@pytest.mark.parametrize("flags", [{}, {"from_step": "main"}])
def test_a_resume_does_not_run_a_skipped_key(store, flags):
    sim = Scene(store, toml("a"))
    run_id = sim.run("a", "2024-03-13..2024-03-14", fail=failing("a"))
    sim.mark("a", "2024-03-13", "skipped")
    sim.forget()
    sim.resume(run_id, **flags)
    sim.settle()
    assert (sim.ran("a"), sim.states("a")) == (["03-14"], {"done": "03-14", "skipped": "03-13"})


@pytest.mark.parametrize("retries", [0, 1])
def test_a_skipped_key_is_not_in_a_gather_s_list_and_starts_no_reader(store, retries):
    steps = [step("each"), step("all", kind="gather", writes=["w"])]
    sim = Scene(store, toml("w", steps=steps, retries=retries) + sensor("a", "w"))
    run_id = sim.run("w", "2024-03-12..2024-03-14", fail=failing("2024-03-13"))
    sim.mark("w", "2024-03-13", "skipped")
    if not retries:
        sim.resume(run_id)
    sim.wait(HOUR)
    assert (sim.ran("w", "all"), sim.ran("a")) == (["03-12,03-14"], ["03-12", "03-14"])


def test_a_gather_does_not_wait_for_a_skipped_key_that_has_no_input(store):
    steps = [step("each", reads=["x"]), step("all", kind="gather")]
    sim = Scene(store, toml("a", steps=steps, wait_for_inputs=True))
    sim.commit("x", "2024-03-12,2024-03-14")
    sim.run("a", "2024-03-12..2024-03-14")
    sim.mark("a", "2024-03-13", "skipped")
    sim.settle()
    assert sim.ran("a", "all") == ["03-12,03-14"]


def test_a_backfill_still_runs_a_key_that_was_skipped_before_it(store):
    sim = Scene(store, toml("a"))
    sim.mark("a", "2024-03-13", "skipped")
    sim.backfill("a", "2024-03-13")
    sim.settle()
    assert sim.states("a") == {"done": "03-13"}


def test_a_skip_passes_down_a_chain_of_sensors_and_lets_the_month_run(store):
    chain = toml("w", fills="all", **LATE_FEBRUARY)
    chain += sensor("a", "w", **LATE_FEBRUARY) + sensor("b", "a", **LATE_FEBRUARY)
    sim = Scene(store, chain + sensor("month", "b", partitions="monthly"))
    sim.wait(2 * HOUR, fail=failing("2024-02-28"))
    assert sim.ran("month") == []
    sim.mark("w", "2024-02-28", "skipped")
    sim.settle()
    assert sim.states("a") == sim.states("b") == {"done": "02-27,02-29", "skipped": "02-28"}
    assert (sim.ran("month"), sim.needs_person()) == (["02"], [])


def test_a_sensor_s_skipped_day_runs_when_its_input_is_built_after_all(store):
    sim = Scene(
        store, toml("w", start="2024-03-14", schedule="@daily") + sensor("a", "w", start="2024-03-14")
    )
    sim.mark("w", "2024-03-14", "skipped")
    sim.settle()
    assert sim.states("a") == {"skipped": "03-14"}
    sim.run("w", "2024-03-14")
    assert sim.states("a") == {"done": "03-14"}


def test_a_sensor_runs_if_only_some_of_its_inputs_are_skipped(store):
    sim = Scene(store, fill("v", "2024-03-14") + fill("w", "2024-03-14") + sensor("a", "v", "w"))
    sim.mark("v", "2024-03-14", "skipped")
    sim.settle()
    assert sim.states("a") == {"done": "03-14"}


@pytest.mark.parametrize("keys_per_run", [1, 6])
@pytest.mark.parametrize("sequential", [False, True])
def test_moving_start_later_drops_queued_days_and_the_rest_run(store, keys_per_run, sequential):
    keys = {"keys_per_run": keys_per_run, "sequential": sequential, "end": "2024-01-06"}
    sim = Scene(store, toml("a", start="2024-01-01", **keys))
    sim.backfill("a", "2024-01-01..2024-01-06")
    sim.register(toml("a", start="2024-01-03", **keys))
    sim.settle()
    assert sim.ran("a") == ["01-03", "01-04", "01-05", "01-06"]
    assert not [run for run in sim.runs() if "queued" in run]


@pytest.mark.parametrize("keys_per_run", [1, 6])
def test_moving_end_earlier_drops_queued_days(store, keys_per_run):
    keys = {"keys_per_run": keys_per_run, "start": "2024-01-01"}
    sim = Scene(store, toml("a", end="2024-01-06", **keys))
    sim.backfill("a", "@all")
    sim.register(toml("a", end="2024-01-03", **keys))
    sim.settle()
    assert sim.ran("a") == ["01-01", "01-02", "01-03"]
    assert not [run for run in sim.runs() if "queued" in run]


@pytest.mark.parametrize("retries", [0, 1])
def test_neither_a_retry_nor_a_resume_runs_a_day_that_has_left_the_range(store, retries):
    sim = Scene(store, toml("a", retries=retries))
    run_id = sim.run("a", "2024-03-13..2024-03-14", fail=failing("a"))
    sim.register(toml("a", retries=retries, end="2024-03-13"))
    sim.forget()
    if not retries:
        sim.resume(run_id)
    sim.wait(HOUR)
    assert sim.ran("a") == ["03-13"]


def test_a_rebuild_does_not_run_a_day_that_has_left_the_range(store):
    sim = Scene(store, toml("a", reads=["x"]) + toml("b", reads=["a"]))
    sim.rebuild("x", "2024-03-13..2024-03-14")
    sim.register(toml("a", reads=["x"]) + toml("b", reads=["a"], end="2024-03-13"))
    sim.settle()
    assert (sim.ran("b"), queries.rebuild(store, 1)["status"]) == (["03-13"], "succeeded")


def test_a_holiday_marked_ahead_skips_the_sensor_s_day(store):
    sim = Scene(store, sensor("a", "x"))
    sim.mark("x", "2024-03-16", "skipped")
    sim.settle()
    sim.jump("2024-03-17T12:00:00Z")
    assert sim.states("a") == {"skipped": "03-16"}
    assert "its inputs are all skipped" in sim.why_text("a", "2024-03-16")


def test_a_sequence_waits_across_a_skipped_day_for_the_one_before(store):
    sim = Scene(store, fill("a", "2024-03-12", sequential=True))
    sim.mark("a", "2024-03-13", "skipped")
    sim.settle(fail=failing("2024-03-12"))
    assert sim.states("a") == {"failed": "03-12", "skipped": "03-13", "waiting": "03-14"}
    assert sim.why("a", "2024-03-14")["command"] == "orca resume 1"


def test_a_day_that_comes_in_a_month_marked_as_a_hole_runs(store):
    sim = Scene(store, sensor("a", "x"))
    sim.mark("x", "2024-03", "skipped")
    sim.commit("x", "2024-03-15")
    sim.settle()
    assert sim.ran("a") == ["03-15"]


def test_marking_an_outside_hole_as_done_runs_what_was_skipped_for_it(store):
    sim = Scene(store, sensor("a", "x"))
    sim.mark("x", "2024-03-12", "skipped")
    sim.settle()
    sim.mark("x", "2024-03-12", "done")
    sim.settle()
    assert (sim.ran("a"), sim.states("a")) == (["03-12"], {"done": "03-12"})


def test_skipping_a_failed_day_makes_stale_a_reader_that_did_not_wait(store):
    sim = Scene(store, toml("w") + toml("a", reads=[{"dataset": "w", "wait_at_most": "1h"}]))
    sim.run("w", "2024-03-12", fail=failing("w"))
    sim.run("a", "2024-03-12")
    sim.mark("w", "2024-03-12", "skipped")
    assert sim.states("a") == {"stale": "03-12"}


def test_skipping_a_day_whose_success_was_forgotten_is_one_change(store):
    sim = Scene(store, toml("w") + toml("a", reads=["w"]))
    sim.run("w", "2024-03-12")
    sim.run("a", "2024-03-12")
    sim.mark("w", "2024-03-12", "missing")
    assert sim.states("a") == {"done": "03-12"}
    sim.mark("w", "2024-03-12", "skipped")
    assert sim.states("a") == {"stale": "03-12"}
    sim.run("a", "2024-03-12")
    sim.mark("w", "2024-03-12", "skipped")
    assert sim.states("a") == {"done": "03-12"}


@pytest.mark.parametrize("forgotten_by", ["a version", "a mark"])
def test_a_sensor_s_built_day_that_turns_skipped_makes_its_reader_stale(store, forgotten_by):
    reader = toml("b", reads=["a"])
    sim = Scene(store, sensor("a", "x") + reader)
    sim.mark("x", "2024-03-12", "skipped")
    sim.settle()
    sim.run("a", "2024-03-12")
    sim.run("b", "2024-03-12")
    if forgotten_by == "a mark":
        sim.mark("a", "2024-03-12", "missing")
    else:
        sim.register(sensor("a", "x", version=2) + reader)
    sim.settle()
    assert (sim.states("a"), sim.states("b")) == ({"skipped": "03-12"}, {"stale": "03-12"})


def test_in_a_sequence_a_skipped_day_that_is_run_goes_before_the_day_after_the_hole(store):
    config = toml("a", start="2024-03-10", sequential=True, parallel=3, keys_per_run=3)
    sim = Timed(store, config, lambda _: 10)
    sim.mark("a", "2024-03-10..2024-03-11", "skipped")
    sim.start("a", "2024-03-10,2024-03-12")
    sim.play()
    (_, first, _, ended), (_, second, began, _) = sim.spans
    assert (first, second, began) == ("2024-03-10", "2024-03-12", ended)
    assert sim.states("a") == {"done": "03-10,03-12", "skipped": "03-11"}


def test_in_a_sequence_the_day_after_a_hole_is_stale_if_its_own_run_then_fills_the_hole(store):
    steps = [step("load", reads=["x"], writes=["a"]), step("test")]
    days = {"start": "2024-03-10", "end": "2024-03-12"}
    config = toml("a", sequential=True, parallel=3, keys_per_run=3, steps=steps, **days)
    sim = Timed(store, outside("x", **days) + config, lambda _: 10)
    sim.commit("x", "2024-03-12")
    sim.mark("a", "2024-03-10..2024-03-11", "skipped")
    sim.start("a", "2024-03-10,2024-03-12")
    sim.play(2)
    sim.commit("x", "2024-03-10")
    sim.play()
    assert sim.states("a") == {"done": "03-10", "skipped": "03-11", "stale": "03-12"}


def test_a_begun_day_waits_across_a_hole_for_a_failed_day_of_its_own_run(store):
    steps = [step("fetch"), step("merge", kind="gather"), step("load", writes=["a"])]
    sim = Scene(store, toml("a", **LATE_FEBRUARY, sequential=True, keys_per_run=3, steps=steps))

    def first_load(_, name, keys):
        return (name, keys) == ("load", "2024-02-27")

    sim.backfill("a", "2024-02-27..2024-02-29")
    sim.settle(fail=first_load)
    sim.mark("a", "2024-02-28", "skipped")
    sim.resume(sim.failed_run("a"))
    sim.settle(fail=first_load)
    assert sim.ran("a", "load") == ["02-27", "02-27"]
    sim.resume(sim.failed_run("a"))
    sim.settle()
    assert sim.ran("a", "load")[2:] == ["02-27", "02-29"]
    # The 29th began before the day that it follows was written.
    assert sim.states("a") == {"done": "02-27", "skipped": "02-28", "stale": "02-29"}


@pytest.mark.parametrize("before", [[], [step("fetch"), step("merge", kind="gather")]])
def test_a_sequence_with_a_hole_goes_on_when_the_step_that_failed_is_removed(store, before):
    def config(*last):
        steps = [*before, step("load", writes=["a"]), *last]
        return toml("a", **LATE_FEBRUARY, sequential=True, keys_per_run=3, steps=steps)

    sim = Scene(store, config(step("test")))
    sim.backfill("a", "2024-02-27..2024-02-29")
    sim.settle(fail=failing("test"))
    sim.mark("a", "2024-02-28", "skipped")
    sim.register(config())
    sim.resume(sim.failed_run("a"))
    sim.settle()
    assert sim.state("a", "2024-02-27") == "done"
    assert sim.ran("a", "load") == ["02-27", "02-29"]
