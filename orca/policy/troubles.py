"""What is wrong now, each with its cause, and what it holds up."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from orca.partitions import EMPTY, KeySet, duration_text, minute_text
from orca.policy.attention import awaited_holes, blocking_keys
from orca.policy.causes import digest, gist, group_of, is_bare, own_words, telling_lines
from orca.policy.due import requested
from orca.policy.inputs import keys_reading
from orca.policy.placement import Lack, pool_lack, workerless
from orca.policy.ranges import coverage_range, existing, in_bounds, late
from orca.policy.watchdog import PROJECT_CHECKS
from orca.project import Pipeline
from orca.state import AlertKind, Fact, Failure, Fault, Incident, Owner, Run, World


class Trouble(NamedTuple):
    kind: AlertKind
    cause: str
    subject: str  # a pipeline, or a dataset for a `sense_error`
    keys: KeySet
    what: str  # to follow the subject, or several
    run: int | None = None
    attempt: int = 0
    log: str = ""
    since: float | None = None  # when a pause or a streak of failed polls began, which tells it from the last


def of_failure(
    world: World, run: Run, step: str, keys: KeySet, failure: Failure, log: Sequence[str]
) -> Trouble:
    """`step` is empty if the run failed as a whole. `log` is the end of what that step printed."""
    pipeline, (fault, error) = world.states[run.pipeline].pipeline, failure
    said = telling_lines(log) if is_bare(error) else []
    words, labels = own_words(world.project, pipeline), world.labels(run.kind, keys.head(100))
    gists = sorted({gist(text, words, () if pipeline.grid.timed else labels) for text in (error, *said)})
    cause = digest(fault.value, group_of(pipeline), "" if pipeline.dbt else step, gists)
    is_verdict = fault is Fault.REJECTED
    where = f" {'by' if is_verdict else 'in'} {step}" if step and len(pipeline.steps) > 1 else ""
    what = ": ".join([f"{'rejected' if is_verdict else 'failed'}{where}", error, *said[-1:]])
    kind = AlertKind.REJECTED if is_verdict else AlertKind.FAILED
    return Trouble(kind, cause, run.pipeline, keys, what, run.id, run.attempts, "\n".join(log))


def of_slow_run(world: World, run: Run, log: Sequence[str]) -> Trouble:
    pipeline = world.states[run.pipeline].pipeline
    what = f"still running after its slow_after of {duration_text(pipeline.slow_after or 0)}"
    cause = digest("slow", group_of(pipeline))
    return Trouble(AlertKind.SLOW, cause, run.pipeline, run.owed, what, run.id, run.attempts, "\n".join(log))


def unexplained_runs(world: World, incidents: Sequence[Incident], now: float) -> Iterator[Run]:
    """The failed and the slow runs that no incident has."""
    slow = {run for each in incidents if each.kind is AlertKind.SLOW for run in each.runs}
    failed = {run for each in incidents if each.kind is not AlertKind.SLOW for run in each.runs.items()}
    for state in map(world.states.__getitem__, world.project.pipelines):
        if world.alerts_of(AlertKind.FAILED) or world.alerts_of(AlertKind.REJECTED):
            yield from (run for run in state.runs.failed.values() if (run.id, run.attempts) not in failed)
        if (limit := state.pipeline.slow_after) and world.alerts_of(AlertKind.SLOW):
            for run in state.runs.running.values():
                if run.id not in slow and max(now - (run.attempt_started or now), run.worked) >= limit:
                    yield run


def standing(world: World, alive: Sequence[Owner], now: float) -> Iterator[Trouble]:
    """The troubles that are states of a pipeline, of the kinds that are wanted."""
    for state in map(world.states.__getitem__, world.project.pipelines):
        pipeline = state.pipeline
        if (trip := state.trip) and world.alerts_of(AlertKind.WATCHDOG):
            cause = digest("watchdog", trip.check, "" if trip.check in PROJECT_CHECKS else group_of(pipeline))
            what = f"paused by the watchdog: {trip.text}"
            yield Trouble(AlertKind.WATCHDOG, cause, state.name, EMPTY, what, since=trip.at)
        if world.alerts_of(AlertKind.NO_WORKER) and (reason := workerless(state, alive)):
            lack = pool_lack(pipeline, alive)
            size = (pipeline.cpus, pipeline.memory_gb) if lack is Lack.SIZE else None
            cause = digest("no_worker", pipeline.pool, lack, size)
            yield Trouble(AlertKind.NO_WORKER, cause, state.name, EMPTY, reason.text)
    if world.alerts_of(AlertKind.LATE):
        yield from _late(world, now)
    if world.alerts_of(AlertKind.BLOCKED):
        yield from _blocked(world, now)


def _late(world: World, now: float) -> Iterator[Trouble]:
    """A pipeline that is late only where it reads what is late has the cause of that."""
    project = world.project
    behind: dict[str, KeySet] = {}  # by pipeline, what is late or has yet to be built from what is
    causes: dict[str, str] = {}
    for name, pipeline in project.pipelines.items():  # writers come first
        state, inherited = world.states[name], EMPTY
        keys = late(state, now)
        if writer := next((each for each in _writers(world, pipeline) if each in behind), None):
            inherited = keys_reading(project, pipeline, behind, coverage_range(state, now)) - state.done
        if keys or inherited:
            behind[name] = keys | inherited
            causes[name] = (
                causes[writer] if writer and keys <= inherited else digest("late", group_of(pipeline))
            )
        if keys:
            what = f"past its deadline of {duration_text(pipeline.deadline or 0)}"
            yield Trouble(AlertKind.LATE, causes[name], name, keys, what)


def _writers(world: World, reader: Pipeline) -> Iterator[str]:
    return (each.name for each in world.project.writers_to(reader))


def _blocked(world: World, now: float) -> Iterator[Trouble]:
    for name, keys in blocking_keys(world, now).items():
        state = world.states[name]
        # A failure or a rejection has its own alert, which says what it holds up.
        if world.alerts_of(AlertKind.FAILED):
            keys -= state.runs.failed_keys - state.keys(Fact.REJECTED)
        if world.alerts_of(AlertKind.REJECTED):
            keys -= state.keys(Fact.REJECTED)
        if keys := existing(state.pipeline, keys, now):
            what = "other work waits for it, and nothing will run it"
            yield Trouble(AlertKind.BLOCKED, digest("blocked", group_of(state.pipeline)), name, keys, what)
    for reader, gap in awaited_holes(world, now).items():
        what = f"waits for {gap.dataset} {world.describe(gap.kind, gap.missing)}, though later keys have come"
        dataset = world.project.datasets.get(gap.dataset)
        cause = digest("hole", group_of(dataset) if dataset else gap.dataset, gap.missing.first)
        yield Trouble(AlertKind.BLOCKED, cause, reader, EMPTY, what)


def failing_polls(world: World, polled: Collection[str], now: float) -> Iterator[Trouble]:
    """Only of datasets just `polled`: an older error may have ended while no runtime was looking."""
    settings, datasets = world.project.alerts, world.project.datasets
    if not (settings and world.alerts_of(AlertKind.SENSE_ERROR)):
        return
    for name in sorted(world.sources.keys() & datasets.keys() & set(polled)):
        source, dataset = world.sources[name], datasets[name]
        since = source.error_since  # by the clock of whoever polled first, which may be ahead
        if since is not None and max(now - since, 0) >= settings.sense_error_after:
            cause = digest("poll", group_of(dataset), gist(source.error, own_words(world.project, dataset)))
            what = f"can't be polled since {minute_text(since)}: {source.error}"
            yield Trouble(AlertKind.SENSE_ERROR, cause, name, EMPTY, what, since=since)


def held_up(world: World, hit: Mapping[str, KeySet], now: float) -> dict[str, KeySet]:
    """By pipeline, the partitions yet to be built that wait for `hit`, however indirectly."""
    reached, found = dict(hit), {}
    for name, pipeline in world.project.pipelines.items():  # writers come first
        if not pipeline.wait_for_inputs or reached.keys().isdisjoint(_writers(world, pipeline)):
            continue
        state = world.states[name]
        to_do = coverage_range(state, now) - state.done - state.keys(Fact.SKIPPED)
        to_do |= requested(world, state) | (state.keys(Fact.STALE) if pipeline.refreshes else EMPTY)
        to_do = in_bounds(pipeline, to_do)
        if keys := to_do and (keys_reading(world.project, pipeline, reached, to_do) & to_do):
            reached[name] = keys | hit.get(name, EMPTY)
            if keys := keys - hit.get(name, EMPTY):
                found[name] = keys
    return found
