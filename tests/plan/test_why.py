import shlex

import pytest

from orca.cli.render.status import overview_lines
from orca.cli.render.why import why_lines
from orca.errors import UsageError
from orca.operations import datasets, pipelines, runs
from orca.partitions import time_text
from orca.plan.coverage import coverage
from orca.plan.reports import pipeline_report
from orca.plan.status import status_report
from orca.plan.why import why_report
from orca.state.sources import SourceState
from orca.store import history
from tests.plan.scenes import always, busy
from tests.sim import Sim, failing, toml


def report(sim, name, key=None, alive=True):
    with sim.store.read() as world:
        cancelled = history.runs(sim.store.db, status="cancelled")
        return why_report(world, name, key, [sim.owner] if alive else [], sim.now, cancelled)


def ask(sim, *questions, alive=True):
    return "".join(
        "\n".join([f"$ {words}", *filter(None, why_lines(report(sim, *words.split(), alive=alive))), ""])
        for words in questions
    )


def commit(sim, dataset, keys):
    datasets.commit(sim.store, dataset, keys, None, sim.now)


def test_each_state_of_a_busy_project(store, snapshot):
    sim = busy(store)
    days = ["01-01", "02-01", "02-10", "02-20", "03-02", "03-03", "03-05", "03-10", "03-14", "03-15"]
    text = ask(sim, *(f"fetch 2024-{day}" for day in days), "fetch", "fetch 2024-02", "tidy")
    text += ask(sim, "report 2024-03-03", "report 2024-01")
    assert text + ask(sim, "fetch 2024-03-05", alive=False) == snapshot


def test_a_month_is_traced_to_the_day_that_failed(store, snapshot):
    days = toml("days", start="2024-02-01", end="2024-02-12", fills="all")
    sim = Sim(store, days + toml("month", partitions="monthly", reads=["days"], wait_for_inputs=True))
    sim.settle(fail=failing("2024-02-11"))
    text = ask(sim, "month 2024-02", "days 2024-02-13")
    runs.start(store, "month", "2024-02", sim.now)
    assert text + ask(sim, "month") == snapshot


def test_a_long_sequence_is_jumped_to_the_file_that_never_came(store, snapshot):
    rules = {"sequential": True, "wait_for_inputs": True, "fills": "all"}
    sim = Sim(store, '[datasets.x]\nsense = "true"\n' + toml("a", start="2000-01-01", reads=["x"], **rules))
    commit(sim, "x", "2000-01-01,2000-01-03..2024-03-14")
    sim.settle()
    text = ask(sim, "a 2024-03-01")
    with store.write() as world:
        world.save_source(SourceState("x", error="exit 3", error_since=sim.now))
    assert text + ask(sim, "a 2000-01-03") == snapshot


def test_fills_that_are_cancelled_shut_or_paused(store, snapshot):
    fill = {"start": "2024-03-10", "fills": "all"}
    sim = Sim(store, toml("a", **fill) + toml("b", fill_window="1..2", **fill))
    (run,) = sim.tick()
    sim.finish(run.id, fail=always)
    runs.cancel(store, run.id, sim.now)
    text = ask(sim, "a", "a 2024-03-11", "b 2024-03-12")
    pipelines.set_paused(store, "a", True)
    assert text + ask(sim, "a 2024-03-11") == snapshot


def test_a_schedule_names_its_fire_and_its_refire(store, snapshot):
    sim = Sim(store, toml("a", schedule="0 14 * * *"))
    text = ask(sim, "a", "a 2024-03-14", "a 2024-03-01")
    run = runs.start(store, "a", "2024-03-14", sim.now).runs[0]
    text += ask(sim, "a") + ask(sim, "a", alive=False)
    sim.tick()
    sim.at("2024-03-15T14:00:00Z")
    sim.tick()
    text += ask(sim, "a")
    sim.finish(run.id)
    assert text + ask(sim, "a 2024-03-14") == snapshot


def test_a_rebuild_running_and_stopped(store, snapshot):
    sim = Sim(store, toml("a", reads=["x"]) + toml("b", reads=["a"]))
    datasets.rebuild(store, "x", "2024-03-01", sim.now)
    text = ask(sim, "b 2024-03-01")
    (run,) = sim.tick()
    text += ask(sim, "b 2024-03-01")
    sim.finish(run.id, fail=always)
    sim.tick()
    assert text + ask(sim, "b 2024-03-01") == snapshot


def test_a_rebuild_waits_for_the_run_that_has_one_of_its_keys(store, snapshot):
    sim = Sim(store, toml("a", reads=["x"]))
    runs.start(store, "a", "2024-03-01", sim.now)
    sim.tick()
    datasets.rebuild(store, "x", "2024-03-01..2024-03-02", sim.now)
    assert ask(sim, "a 2024-03-02") == snapshot


def test_queued_runs_give_the_limit_that_holds_them(store, snapshot):
    sim = Sim(store, "[runtime]\nmax_runs = 1\n" + toml("a") + toml("b"))
    runs.backfill(store, "a", "2024-03-01..2024-03-02", sim.now)
    runs.start(store, "b", "2024-03-01", sim.now)
    with store.write() as world:
        world.save_owner(sim.owner)
    text = ask(sim, "a 2024-03-02")
    sim.tick()
    assert text + ask(sim, "a 2024-03-02", "b") == snapshot


def test_a_fill_gives_the_place_in_line_and_an_eta(store, snapshot):
    sim = Sim(store, toml("a", start="2024-03-01", fills="all", fill_order="newest"))
    (run,) = sim.tick()
    sim.now += 600
    sim.finish(run.id)
    sim.tick()
    assert ask(sim, "a 2024-03-01") == snapshot


def test_a_deep_graph_shows_both_ends(store, snapshot):
    chain = (toml(f"p{n}", reads=[f"p{n - 1}"], wait_for_inputs=True) for n in range(1, 21))
    assert ask(Sim(store, "".join(chain)), "p20 2024-03-01") == snapshot


@pytest.mark.parametrize("key", ["it's $HOME; x", "-rf"])
def test_a_keyed_key_is_one_word_of_the_command(store, key):
    sim = Sim(store, toml("a", partitions="keyed"))
    with pytest.raises(UsageError, match="has had no keys"):
        report(sim, "a")
    words = shlex.split(report(sim, "a", key)["command"])
    assert words == ["orca", "backfill", "a", *(["--"] if key[0] == "-" else []), key]
    assert sim.world.names.names == []


def test_sensed_keys_that_lack_an_input_say_so_and_count_as_waiting(store):
    sim = Sim(store, toml("a", start="2024-03-13", reads=["x", "y"], sensor=True, wait_for_inputs=True))
    commit(sim, "x", "2024-03-13")
    commit(sim, "y", "2024-03-12")
    (wait,) = pipeline_report(sim.world, "a", sim.now)["pending"]["waits"]
    assert wait["waiting"] == "2024-03-13 waits for y 2024-03-13"
    assert report(sim, "a")["command"] == "orca commit y 2024-03-13"
    found = coverage(sim.world, sim.world.states["a"], sim.now)
    assert {word: len(keys) for word, keys in found.items() if keys} == {"waiting": 2}


def test_a_partition_is_late_from_its_deadline_until_done_or_skipped(store):
    berlin = {"start": "2024-03-29", "end": "2024-04-01", "timezone": "Europe/Berlin"}
    sim = Sim(store, toml("a", deadline="6h", fill_lag="20h", **berlin))

    def late_at(time):
        sim.at(time)
        late = pipeline_report(sim.world, "a", sim.now)["late"]
        return late["ranges"], late["next_at"]

    assert late_at("2024-04-01T03:59:59Z") == ("2024-03-29..2024-03-30", "2024-04-01T04:00:00Z")
    pipelines.mark(store, "a", "2024-03-29", "skipped", sim.now)
    pipelines.mark(store, "a", "2024-03-31", "done", sim.now)
    assert late_at(time_text(sim.now)) == ("2024-03-30", "2024-04-02T04:00:00Z")
    assert late_at("2024-04-02T04:00:00Z") == ("2024-03-30,2024-04-01", None)
    lines = overview_lines(status_report(sim.world, [], sim.now))
    assert lines[:2] == ["Needs a person:", "  a is late with 2024-03-30,2024-04-01: `orca why a`"]
    assert report(sim, "a")["notes"] == ["It has been late since 2024-03-31 05:00 UTC."]
