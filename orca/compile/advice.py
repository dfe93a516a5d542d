"""Warnings: what compiles, but probably isn't what its author wants."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from orca.compile.diagnostics import Problem
from orca.compile.fill_settings import lag_text
from orca.compile.nearest import Nearest
from orca.compile.refusals import Draft, read_paths
from orca.partitions import Grid, Kind, Schedule, parse_time
from orca.project import PAID_PLACEMENTS

_SAMPLE_FROM = parse_time("2024-01-01")  # a Monday, in a leap year
_SAMPLE_SIZES = {Kind.HOURLY: 24, Kind.DAILY: 366, Kind.WEEKLY: 53, Kind.MONTHLY: 24}


def advise(drafts: Mapping[str, Draft], declared: Collection[str]) -> Iterator[Problem]:
    if not drafts:
        yield Problem(("pipelines",), "the file has no pipelines; add one under [pipelines.NAME]")
    known = {*declared, *(dataset for draft in drafts.values() for dataset in draft.pipeline.writes)}
    nearest = Nearest(known)
    for draft in drafts.values():
        pipeline = draft.pipeline
        for path, dataset in read_paths(draft):
            if dataset not in known:
                near = nearest.to(dataset)
                guess = f'did you mean "{near}"? If not, ' if near else ""
                fix = f'{guess}declare it as [datasets."{dataset}"]'
                yield draft.problem(path, f'it reads "{dataset}", which no pipeline writes; {fix}')
        is_paid = pipeline.placement in PAID_PLACEMENTS
        if pipeline.fills_all and is_paid and pipeline.fill_budget_per_day is None:
            yield draft.problem(
                ("fills",),
                f"runs on {pipeline.placement} cost money, so its fill starts none without a budget; "
                "set fill_budget_per_day",
            )
        if pipeline.schedule and pipeline.partitions.timed:
            yield from _schedule(draft, _fit(pipeline.schedule, pipeline.partitions, pipeline.timezone))


@dataclass(frozen=True)
class _Fit:
    """How a schedule's fires fall among partitions."""

    skips: bool  # some partition has no fire
    repeats: bool  # some has several
    delay: int  # the longest from a partition's beginning to its first fire


def _schedule(draft: Draft, fit: _Fit) -> Iterator[Problem]:
    pipeline = draft.pipeline
    kind, schedule = pipeline.partitions, f'the schedule "{pipeline.schedule}"'
    if fit.skips and not pipeline.fills_all and not pipeline.sensor:
        yield draft.problem(
            ("schedule",),
            f"{schedule} leaves some {kind} partitions unrun, since a fire runs just one; "
            f'fire {kind}, or set fills = "all"',
        )
    if pipeline.fire == "current":
        return  # refreshing the partition that is still going is meant to repeat, and precedes any fill
    if fit.repeats:
        yield draft.problem(
            ("schedule",),
            f"{schedule} runs the same {kind} partition many times; "
            f'fire {kind}, or set fire = "current" to refresh the one still going',
        )
    if pipeline.fills_all and fit.delay > pipeline.fill_lag:
        yield draft.problem(
            ("fill_lag" if "fill_lag" in draft.own else "fills",),
            f"the fill would take a partition before {schedule} does, and both would run it; "
            f'set fill_lag = "{lag_text(fit.delay)}"',
        )


@cache
def _fit(cron: str, kind: Kind, timezone: str) -> _Fit:
    # A schedule shares its clock with days, weeks and months, so only against UTC hours does the zone matter.
    if cron.startswith("@"):
        return _sample(cron, Grid(kind, timezone if kind is Kind.HOURLY else "UTC"), _SAMPLE_SIZES[kind])
    # Times of day and dates are sampled apart: a project has many schedules, but few patterns of dates.
    minute, hour, dates = cron.split(" ", 2)
    if kind is Kind.HOURLY:
        times = _sample(f"{minute} {hour} * * *", Grid(kind, timezone), _SAMPLE_SIZES[kind])
        kind = Kind.DAILY
    else:
        times = _sample(f"{minute} {hour} * * *", Grid(Kind.DAILY), 1)
    days = _sample(f"0 0 {dates}", Grid(kind), _SAMPLE_SIZES[kind])
    return _Fit(times.skips or days.skips, times.repeats or days.repeats, days.delay + times.delay)


@cache
def _sample(cron: str, grid: Grid, size: int) -> _Fit:
    schedule, first = Schedule(cron, grid.timezone), grid.at(_SAMPLE_FROM)
    skips, repeats, delay = False, False, 0
    for index in range(first, first + size):
        start, end = grid.start_of(index), grid.end_of(index)
        fire = schedule.after(start - 1)
        if fire >= end:
            skips = True
        else:
            repeats = repeats or schedule.after(fire) < end
            delay = max(delay, fire - start)
    return _Fit(skips, repeats, delay)
