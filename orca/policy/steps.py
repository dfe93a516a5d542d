"""Which steps of a running run go next."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice, takewhile
from math import ceil
from typing import NamedTuple

from orca.partitions import EMPTY, KeySet, union
from orca.project import Pipeline, Step
from orca.state import Run


class Task(NamedTuple):
    """One process: a mapped step for one key, a range step for a stretch, or a gather step for many."""

    step: Step
    keys: KeySet


def passed(run: Run, steps: Iterable[Step]) -> KeySet:
    """The run's owed keys for which all of `steps` have succeeded."""
    keys = run.owed
    for step in steps:
        keys &= run.progress.get(step.name, EMPTY)
    return keys


def _gathered_together(pipeline: Pipeline, keys: KeySet) -> list[KeySet]:
    """`keys` in the groups that go through a gather step together.

    In a sequence each unbroken range goes alone: a later one may need a partition that another run has,
    which in turn waits for this run's gather.
    """
    if pipeline.sequential and any(step.gathers for step in pipeline.steps):
        return [keys.within(*span) for span in pipeline.grid.spans(keys)]
    return [keys]


def stretches(keys: KeySet) -> Iterator[KeySet]:
    """What a range step takes at once. A day off ends a stretch, so its bounds hold nothing but its keys."""
    return (KeySet.span(*span) for span in keys.spans())


def carried_over(pipeline: Pipeline, run: Run) -> KeySet:
    """The keys with earlier work that will stand. A gather that lacks one key is run again for all."""
    found = EMPTY
    for step in pipeline.steps if run.progress else ():
        done = run.progress.get(step.name, EMPTY)
        found |= (
            union(each for each in _gathered_together(pipeline, run.owed) if each <= done)
            if step.gathers and not step.judges_all
            else done
        )
    return found


def next_step(pipeline: Pipeline, run: Run) -> Step | None:
    """The earliest step that some owed key still lacks."""
    return next((step for step in pipeline.steps if passed(run, [step]) != run.owed), None)


def share_of_run(pipeline: Pipeline, step: Step, keys: int) -> float:
    """How much of a process's time adds to that of a run of so many `keys`, if no limit holds it back."""
    return ceil(keys / pipeline.parallel) / keys if step.is_mapped and not pipeline.sequential else 1


def with_present_calendar(began_with: Pipeline, present: Pipeline) -> Pipeline:
    """An attempt keeps the definition that it began with, but a new holiday changes what follows what."""
    if began_with.grid.calendar == present.grid.calendar:
        return began_with
    return replace(began_with, days=present.days, holidays=present.holidays)


def next_tasks(pipeline: Pipeline, run: Run, going: KeySet, blocked: KeySet = EMPTY) -> list[Task]:
    """What to start, given the keys that have a process `going` and those that are `blocked` by their inputs.

    With nothing going and nothing to start, the attempt is over.
    """
    room = pipeline.parallel - _processes(pipeline, run, going)
    if run.cancelling or room <= 0 or not run.owed:
        return []
    owed = run.owed
    if run.is_throttled:  # the budget is asked before each attempt, so each does no more than a fill run
        waiting = blocked - run.begun
        owed -= pipeline.grid.reached_from(owed, waiting) if pipeline.sequential else waiting
        owed = owed.head(max(pipeline.run_size - run.finished, 0))
    each = (
        _tasks_for(pipeline, run, keys, going, blocked, room)
        for keys in _gathered_together(pipeline, owed)
        if keys
    )
    return next(filter(None, each), [])


def has_room(pipeline: Pipeline, run: Run) -> bool:
    return _processes(pipeline, run, run.going) < pipeline.parallel


def _processes(pipeline: Pipeline, run: Run, going: KeySet) -> int:
    """How much of `parallel` is taken. Two stretches that touch are never in one step at once."""
    count = len(going)
    for step in pipeline.steps if pipeline.takes_ranges else ():
        here = going - run.progress.get(step.name, EMPTY)
        going -= here
        count -= sum(len(each) - 1 for each in stretches(here)) if step.takes_ranges else 0
    return count


def _tasks_for(
    pipeline: Pipeline, run: Run, keys: KeySet, going: KeySet, blocked: KeySet, room: int
) -> list[Task]:
    tasks: list[Task] = []
    reached, busy, moving = keys, going | (run.failed_keys & keys), going
    for at, step in enumerate(pipeline.steps):
        done = run.progress.get(step.name, EMPTY)
        # A later step that reads nothing can't be harmed by an input that has gone bad since the first.
        # In a sequence, a step that writes is taken to read the partition before.
        can_be_held = at == 0 or step.reads or (step.writes and pipeline.sequential is True)
        stopped = busy | (blocked & keys) if can_be_held else busy
        if not step.gathers:
            todo = reached - done - stopped
            if pipeline.sequential:
                stage = takewhile(lambda step: not step.gathers, pipeline.steps[at:])
                free = todo - pipeline.grid.shift(keys - passed(run, stage), 1)
                todo = todo.reached_from(free) if step.takes_ranges else free
            if step.takes_ranges:
                # A stretch waits for a neighbour that is on its way, or each key would come here alone.
                near = (moving - done).shift(1) | (moving - done).shift(-1)
                whole = (each for each in stretches(todo) if not each & near)
                tasks += (Task(step, each) for each in islice(whole, room))
            else:
                tasks += (Task(step, KeySet.one(key)) for key in todo.head(room))
            moving |= todo if pipeline.takes_ranges else EMPTY
        elif step.judges_all:  # so it needn't wait for a key that has failed
            if not (tasks or going) and (ready := reached - done - stopped):
                return [Task(step, ready)]
        elif not keys <= done:
            if reached == keys and not stopped:
                return [Task(step, keys)]
            break
        reached &= done
    # Lowest key first, so that a key goes through its steps before the next key begins.
    return sorted(tasks, key=lambda task: task.keys.first)[:room]
