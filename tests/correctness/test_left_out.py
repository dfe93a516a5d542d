"""A partition that an edit leaves out holds nothing up, and is judged truly if it comes back."""

import pytest

from orca.policy.step_results import StepReport
from orca.policy.troubles import held_up
from tests.correctness.scene import LATE_FEBRUARY, Scene, fill, sensor, step
from tests.sim import failing, toml

THE_27TH_LEFT_OUT = [{"start": "2024-02-28"}, {"holidays": ["2024-02-27"]}]


@pytest.mark.stores("sqlite")
@pytest.mark.parametrize(
    "edit", [{"start": "2024-03-16"}, {"end": "2024-03-14"}, {"holidays": ["2024-03-15"]}]
)
@pytest.mark.parametrize("trigger", [{"fills": "all", "start": "2024-03"}, {"sensor": True}])
@pytest.mark.parametrize("fails", [False, True])
def test_an_early_day_that_is_left_out_keeps_no_month_partial(store, edit, trigger, fails):
    days = {"fills": "all", "start": "2024-03-14", "end": "2024-03-16"}
    month = toml("month", reads=["a"], partitions="monthly", **trigger)
    sim = Scene(store, toml("a", **days) + month)
    sim.settle()
    sim.run("a", "2024-03-15", fail=failing(fails and "a"))
    sim.register(toml("a", **days | edit) + month)
    sim.jump("2024-04-02T12:00:00Z")
    assert sim.states("month") == {"done": "03"}


@pytest.mark.parametrize("edit", [*THE_27TH_LEFT_OUT, {"days": "wed-sun"}, {"enabled": False}])
@pytest.mark.parametrize("changed", ["02-27", "02-20"])
def test_a_day_that_comes_back_is_run_again_only_if_its_input_changed_meanwhile(store, edit, changed):
    def config(**keys):
        return toml("a", reads=["x"], maintain=True, **LATE_FEBRUARY | keys) + toml("other")

    sim = Scene(store, config())
    sim.settle()
    sim.register(config(**edit))
    sim.commit("x", f"2024-{changed}")
    sim.forget()
    sim.register(config())
    sim.settle()
    assert sim.ran("a") == (["02-27"] if changed == "02-27" else [])
    assert sim.states("a") == {"done": "02-27..02-29"}


def test_a_holiday_that_comes_back_looks_back_over_the_weekend(store):
    def config(**keys):
        reads = [{"dataset": "x", "lookback": 1}]
        return fill("a", "2024-03-04", end="2024-03-05", days="mon-fri", reads=reads, **keys)

    sim = Scene(store, config())
    sim.settle()
    sim.register(config(holidays=["2024-03-04"]))
    sim.commit("x", "2024-03-01")
    sim.register(config())
    assert sim.state("a", "2024-03-04") == "stale"


def test_a_sensor_s_day_that_comes_back_stale_needs_a_person(store):
    sim = Scene(store, sensor("a", "x", **LATE_FEBRUARY))
    sim.commit("x", "2024-02-27..2024-02-29")
    sim.settle()
    sim.register(toml("other"))
    sim.commit("x", "2024-02-28")
    sim.register(sensor("a", "x", **LATE_FEBRUARY))
    sim.settle()
    assert sim.states("a") == {"done": "02-27,02-29", "stale": "02-28"}
    assert "a" in sim.needs_person()


@pytest.mark.parametrize("edit", [{"end": "2024-02-28"}, {"holidays": ["2024-02-29"]}])
def test_a_running_total_that_comes_back_is_stale_if_the_day_before_changed(store, edit):
    def config(**keys):
        return toml("a", fills="all", sequential=True, **LATE_FEBRUARY | keys)

    sim = Scene(store, config())
    sim.settle()
    sim.register(config(**edit))
    sim.run("a", "2024-02-28")
    sim.register(config())
    assert sim.states("a") == {"done": "02-27..02-28", "stale": "02-29"}


@pytest.mark.parametrize("edit", THE_27TH_LEFT_OUT)
def test_a_month_is_not_said_to_wait_for_the_snapshot_of_a_failed_day_that_is_left_out(store, edit):
    def config(**keys):
        days = toml(
            "a", fills="all", steps=[step("load", writes=["a"]), step("test")], **LATE_FEBRUARY | keys
        )
        return days + sensor("month", "a", partitions="monthly")

    sim = Scene(store, config())
    sim.settle()
    sim.run("a", "2024-02-27", fail=failing("test"))
    sim.register(config(**edit))
    sim.jump("2024-03-25T12:00:00Z")
    assert sim.states("month") == {"stale": "02"}
    assert "month" in sim.needs_person()


def test_good_days_are_unsensed_if_their_snapshot_also_names_a_failed_day_that_is_left_out(store):
    def config(**keys):
        steps = [step("load", kind="gather", writes=["a"]), step("test")]
        return toml("a", keys_per_run=3, steps=steps, **LATE_FEBRUARY | keys) + sensor(
            "b", "a", **LATE_FEBRUARY
        )

    sim = Scene(store, config())
    sim.backfill("a", "2024-02-27..2024-02-29")
    sim.settle(fail=failing("2024-02-27"), reports=[StepReport("a", partitions="2024-02-27..2024-02-29")])
    sim.register(config(start="2024-02-28"))
    sim.jump("2024-03-25T12:00:00Z")
    assert "2 left to a backfill" in sim.status_text()


@pytest.mark.parametrize("left_as", ["failed", "partial"])
def test_moving_start_past_a_day_frees_the_sequence_from_it(store, left_as):
    def config(start):
        return fill("a", start, end="2024-03-17", sequential=True)

    sim = Scene(store, config("2024-03-15"))
    sim.run("a", "2024-03-15", fail=failing(left_as == "failed" and "a"))
    sim.register(config("2024-03-16"))
    sim.jump("2024-03-18T12:00:00Z")
    assert sim.states("a") == {"done": "03-16..03-17"}


def test_a_month_needs_no_person_while_the_rest_of_a_gather_s_snapshot_is_on_its_way(store):
    def config(**keys):
        steps = [step("load", kind="gather", writes=["a"]), step("test")]
        days = toml("a", keys_per_run=3, retries=2, retry_delay="1h", steps=steps, **LATE_FEBRUARY | keys)
        return days + sensor("month", "a", partitions="monthly")

    sim = Scene(store, config())
    sim.run("a", "2024-02-27..2024-02-29")
    sim.run("a", "2024-02-27..2024-02-28", fail=failing("test"))
    sim.register(config(start="2024-02-28"))
    assert sim.states("month") == {"stale": "02"}
    assert "month" not in sim.needs_person()
    sim.jump("2024-03-15T18:00:00Z")
    assert sim.states("month") == {"done": "02"}


def test_a_failure_is_not_said_to_hold_up_a_day_that_is_left_out(store):
    def config(**keys):
        days = toml("a", fills="all", steps=[step("load", writes=["a"]), step("test")], **LATE_FEBRUARY)
        return days + toml("b", reads=["a"], maintain=True, **LATE_FEBRUARY | keys)

    sim = Scene(store, config())
    sim.settle()
    sim.register(config(start="2024-02-28"))
    sim.run("a", "2024-02-27", fail=failing("test"))
    assert held_up(sim.world, {"a": sim.world.states["a"].unsound}, sim.now) == {}


def test_a_running_total_that_comes_back_stays_done_if_the_day_before_came_out_the_same(store):
    def config(**keys):
        return toml("a", maintain=True, sequential=True, **LATE_FEBRUARY | keys)

    sim = Scene(store, config())
    sim.settle()
    sim.register(config(end="2024-02-28"))
    run = sim.start("a", "2024-02-27")
    sim.tick()
    sim.finish(run)
    sim.settle(reports=[StepReport("a", changed=False)])
    sim.register(config())
    assert sim.states("a") == {"done": "02-27..02-29"}
