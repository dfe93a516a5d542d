"""Which steps of a running run go next."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple

from orca.partitions import EMPTY, KeySet, union
from orca.project import Pipeline, Step
from orca.state import Run


class Task(NamedTuple):
    """One process: a mapped step for one key, or a gather step for all of the run's."""

    step: Step
    keys: KeySet


def passed(run: Run, steps: Iterable[Step]) -> KeySet:
    """The run's keys for which all of `steps` have succeeded."""
    keys = run.keys
    for step in steps:
        keys &= run.progress.get(step.name, EMPTY)
    return keys


def carried_over(pipeline: Pipeline, run: Run) -> KeySet:
    """The keys with earlier work that will stand. A gather that lacks one key is run again for all."""
    gathers = {step.name for step in pipeline.steps if step.gathers}
    return union(done for step, done in run.progress.items() if step not in gathers or done == run.keys)


def next_tasks(pipeline: Pipeline, run: Run, going: KeySet, blocked: KeySet = EMPTY) -> list[Task]:
    """What to start, given the keys that have a process `going` and those that are `blocked` from beginning.

    With nothing going and nothing to start, the attempt is over.
    """
    room = pipeline.parallel - len(going)
    if run.cancelling or room <= 0:
        return []
    tasks: list[Task] = []
    reached, held = run.keys, going | run.failed_keys | blocked
    for at, step in enumerate(pipeline.steps):
        done = run.progress.get(step.name, EMPTY)
        if not step.gathers:
            todo = reached - done - held
            if pipeline.sequential:
                stage = takewhile(lambda step: not step.gathers, pipeline.steps[at:])
                todo -= (run.keys - passed(run, stage)).shift(1)
            tasks += (Task(step, KeySet.one(key)) for key in todo.head(room))
        elif done != run.keys:
            if reached == run.keys and not held:
                return [Task(step, run.keys)]
            break
        reached &= done
    # Lowest key first, so that a key goes through its steps before the next key begins.
    return sorted(tasks, key=lambda task: task.keys.first)[:room]
