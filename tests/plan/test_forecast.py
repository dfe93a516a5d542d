import os

import pytest

from orca.partitions import KeySet, Kind, parse_keys, parse_time
from orca.plan.forecast import backfill_forecast, forecast, rebuild_forecast, woken
from orca.policy.rebuilds import plan_rebuild
from tests.plan.playout import NOW, Playout, random_project, world_of
from tests.sim import facts, toml

SEEDS = int(os.environ.get("ORCA_TEST_FORECAST_SEEDS", "20"))
JANUARY = {"start": "2024-01-01", "end": "2024-01-31", "expected_duration": "10m"}
FILL = JANUARY | {"fills": "all"}
SENSOR = JANUARY | {"sensor": True, "reads": ["raw"]}


def rows(report):
    return {row["name"]: row for row in report["pipelines"]}


def takes(report, now=NOW):
    return parse_time(report["finishes"]) - now


def days(text):
    return parse_keys(text)[Kind.DAILY]


def test_random_projects_come_out_as_the_scheduler_plays_them():
    misses = []
    for seed in range(SEEDS):
        world, seconds = random_project(seed)
        report = forecast(world, NOW)
        real = Playout(world, seconds).play()
        assert {name: row["partitions"] for name, row in rows(report).items()} == real.partitions, seed
        expected = pytest.approx((real.usd, real.finished - NOW), rel=0.1)
        if (report["usd"], takes(report)) != expected:
            misses.append(seed)
    assert len(misses) <= SEEDS // 12, misses  # docs/forecast.md says which projects miss


def test_a_fill_under_way_has_only_the_rest_to_do():
    world = world_of(toml("raw", **FILL, fill_max_runs=2) + toml("clean", **SENSOR))
    real = Playout(world, {"raw": 600, "clean": 600}).play(until=NOW + 3000)
    before = facts(world)
    report = forecast(world, real.now + 200)
    assert facts(world) == before
    assert (rows(report)["raw"]["partitions"], rows(report)["raw"]["basis"]) == (23, "history")
    assert parse_time(report["finishes"]) == real.play().finished


@pytest.mark.parametrize(
    ("keys", "limit"),
    [
        ({}, "fill_max_runs is 1"),
        ({"fill_window": "1..3"}, "fill_window is 1..3"),
        ({"placement": "ec2", "fill_budget_per_day": 0.2}, "fill_budget_per_day is $0.20"),
        ({"sequential": True, "fill_max_runs": 4}, "sequential runs one partition at a time"),
        ({"fill_max_runs": 30}, "[runtime] max_runs is 16"),
    ],
)
def test_it_names_the_limit_that_binds(keys, limit):
    assert rows(forecast(world_of(toml("raw", **FILL, **keys)), NOW))["raw"]["limit_text"] == limit


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ({"placement": "ec2", "fill_budget_per_day": 0.01}, "over the budget"),
        ({"placement": "ec2", "fill_budget_per_day": 0.1, "expected_duration": "5h"}, "once a run has ended"),
        ({"placement": "kubernetes", "fill_budget_per_day": 5}, "has no price"),
        ({"reads": ["idle"], "wait_for_inputs": True}, "2024-01-01 waits for idle 2024-01-01"),
    ],
)
def test_a_fill_that_never_proceeds_is_still_counted_with_its_sensors(keys, why):
    config = toml("idle", **JANUARY) + toml("raw", **FILL | keys) + toml("clean", **SENSOR)
    report = forecast(world_of(config), NOW)
    assert (report["partitions"], report["finishes"], report["never"]) == (62, None, True)
    assert why in rows(report)["raw"]["never"]
    assert rows(report)["clean"]["never"] == "it waits for raw, which never finishes"


def test_an_outside_dataset_that_was_never_polled_is_taken_as_delivered():
    config = "[datasets.drop]\n" + toml("raw", **FILL, reads=["drop"], wait_for_inputs=True)
    report = forecast(world_of(config), NOW)
    assert takes(report) == 31 * 600
    assert "taken as delivered" in rows(report)["raw"]["notes"][0]


def test_new_partitions_can_starve_a_newest_first_fill():
    config = toml("raw", start="2024-01-01", fills="all", fill_order="newest", expected_duration="25h")
    assert "faster than it fills" in rows(forecast(world_of(config), NOW))["raw"]["never"]


def test_a_million_partitions_are_exact():
    keys = {"partitions": "hourly", "start": "1900-01-01T00", "expected_duration": "1m", "fill_max_runs": 4}
    report = forecast(world_of(toml("raw", fills="all", **keys)), NOW)
    assert report["runs"] == report["partitions"] > 1_000_000
    assert takes(report) == -(-report["runs"] // 4) * 60


def test_a_backfill_and_a_rebuild_count_only_their_own_work():
    world = world_of(toml("raw", **FILL, reads=["drop"]) + toml("clean", **SENSOR) + "[datasets.drop]\n")
    keys = days("2024-01-01..2024-01-03")
    backfill = backfill_forecast(world, "raw", keys, NOW)
    assert (backfill["partitions"], backfill["runs"], takes(backfill)) == (6, 6, 4 * 600)
    rebuild = rebuild_forecast(world, plan_rebuild(world, "drop", "2024-01-01..2024-01-03", NOW).entries, NOW)
    assert (rebuild["partitions"], rebuild["runs"], takes(rebuild)) == (6, 2, 6 * 600)
    assert woken(world, {"raw": keys}, NOW) == {"clean": keys}
    assert woken(world, {"raw": KeySet()}, NOW) == {}
