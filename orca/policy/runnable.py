"""Readiness and the least work, together: which keys may start, and which queued run can."""

from __future__ import annotations

from dataclasses import replace
from itertools import islice
from math import ceil

from orca.partitions import EMPTY, KeySet, union
from orca.policy.budget import is_paid
from orca.policy.least_work import explain_held, held_keys
from orca.policy.owed import unclaimed
from orca.policy.ranges import existing
from orca.policy.readiness import (
    can_wait,
    input_gaps,
    may_follow,
    readiness_hold,
    ready_keys,
    ready_together,
    successors,
)
from orca.policy.reason import Reason
from orca.policy.rebuilds import taken_from
from orca.policy.steps import next_tasks, passed
from orca.project import Pipeline
from orca.state import Fact, PipelineState, RebuildEntry, Run, Status, World

_LOOK_AHEAD = 100  # runs, from the front of the queue and from the first ready keys


def free_keys(world: World, state: PipelineState, keys: KeySet, now: float) -> KeySet:
    """Those of `keys`, which are in no run, that a new run could finish."""
    return ready_together(world, state, keys - held_keys(world, state, keys, now), now)


def next_sensed(world: World, state: PipelineState, now: float) -> KeySet:
    """The keys of a sensor's next run."""
    pipeline = state.pipeline
    if state.paused:
        return EMPTY
    keys = free_keys(world, state, unclaimed(world, state, existing(pipeline, state.pending.keys, now)), now)
    most = pipeline.keys_per_run or ceil(len(keys) / sensor_shares(pipeline))
    return keys.head(most) if most < len(keys) else keys


def sensor_shares(pipeline: Pipeline) -> int:
    """Among how many runs a sensor's ready keys are shared, so that no slot idles beside one long run.

    A gather or range step, a sequence and a paid machine all do best with one run.
    """
    is_alone = is_paid(pipeline) or pipeline.sequential or not all(step.is_mapped for step in pipeline.steps)
    return 1 if is_alone or pipeline.keys_per_run else pipeline.max_runs


def next_rebuilt(world: World, rebuild_id: int, entry: RebuildEntry, now: float) -> KeySet:
    """The keys of a rebuild's next run of one pipeline: all that are left, once no other has any.

    But in a sequence, a run in its way may be waiting for the rebuild's earlier keys. Then those go first.
    """
    state, keys = world.states[entry.pipeline], entry.unqueued
    if not (taken := taken_from(world, rebuild_id, entry)):
        return keys
    in_the_way = state.runs.live_keys.within(keys.first, None).head(1) - state.runs.running_keys
    if state.pipeline.sequential and in_the_way - may_follow(state, now):
        return keys.within(None, min(taken.first, in_the_way.first))
    return EMPTY


def blocked_hold(world: World, state: PipelineState, keys: KeySet, now: float) -> Reason:
    """Why `keys`, none of which may start, may not. A lack of inputs is named before work that goes first."""
    key = keys.head(1)
    if held := ready_keys(world, state, key, now) and next(explain_held(world, state, key, now), None):
        subject = world.describe(state.pipeline.partitions, key)
        return replace(held.reason, text=f"{subject} {held.reason.text}".lstrip())
    return readiness_hold(world, state, keys, now)


def _can_be_blocked(world: World, pipeline: Pipeline) -> bool:
    return can_wait(pipeline) or bool(world.starving)


def blocked_in(world: World, state: PipelineState, run: Run, now: float) -> KeySet:
    """The run's keys that wait for other partitions: to begin, or for a step that can be held."""
    if not _can_be_blocked(world, state.pipeline):
        return EMPTY
    running, unbegun = run.status is Status.RUNNING, run.owed - run.begun
    blocked = union(gap.holds for gap in input_gaps(world, state, run.owed, now, running=running))
    blocked |= held_keys(world, state, unbegun - run.going - blocked, now, running)
    if not state.pipeline.sequential:
        return blocked
    heads = run.owed - state.pipeline.grid.shift(run.owed, 1)  # the others follow a key of the run
    leading = heads & unbegun
    blocked |= leading - may_follow(state, now)
    if revived := (leading & state.keys(Fact.SKIPPED)) - blocked:  # about to run, so not passed over
        blocked |= leading & successors(state, revived)
    if state.pipeline.sequential is True and (unsound := state.unsound):
        blocked |= heads & successors(state, unsound)  # like any input, even for a key that has begun
    return blocked


def as_started(pipeline: Pipeline, run: Run) -> Run:
    """A waiting run as its next attempt would find it."""
    if run.aside:
        return run
    progress = run.progress if run.version == pipeline.data_version else {}
    return replace(run, failed_keys=EMPTY, progress=progress, finished=0)


def stalling_keys(world: World, state: PipelineState, run: Run, now: float) -> KeySet:
    """If a waiting run can't start a single step, its keys that are blocked; otherwise none."""
    if not _can_be_blocked(world, state.pipeline) or run.status is Status.RUNNING:
        return EMPTY
    if run.aside and run.failed_keys:  # if the rest is blocked, it must start so that its attempt can fail
        return EMPTY
    run = as_started(state.pipeline, run)
    blocked = blocked_in(world, state, run, now)
    if not blocked or next_tasks(state.pipeline, run, EMPTY, blocked):
        return EMPTY
    if passed(run, state.pipeline.steps):  # their last step was removed, and only an attempt records that
        return EMPTY
    # With no step left, it only has to end.
    return blocked if next_tasks(state.pipeline, run, EMPTY) else EMPTY


def first_ready_run(world: World, state: PipelineState, now: float) -> Run | None:
    """The first queued run, fills aside, that isn't waiting for other partitions."""
    if not state.runs.has_waiting:
        return None
    queued = (run for run in state.runs.queued() if not run.is_fill)
    if not _can_be_blocked(world, state.pipeline):
        return next(queued, None)
    front = list(islice(queued, _LOOK_AHEAD))
    if not front or not stalling_keys(world, state, front[0], now):
        return next(iter(front), None)
    # A long queue may be nearly all stalled, so the ready keys lead to their runs.
    runs, found = state.runs, dict(state.runs.begun)
    others = (*runs.running.values(), *runs.retrying.values(), *runs.fills.values(), *found.values())
    ready = ready_keys(world, state, runs.live_keys - union(run.owed for run in others), now)
    ready -= held_keys(world, state, ready, now)
    found |= {run.id: run for run in runs.holders(ready.head(_LOOK_AHEAD))}
    found |= {run.id: run for run in front if run.owed & ready}
    waiting = (run for run in found.values() if run.status is Status.QUEUED and not run.is_fill)
    in_order = sorted(waiting, key=lambda run: (run.rank, run.id))
    return next((run for run in in_order if not stalling_keys(world, state, run, now)), None)
