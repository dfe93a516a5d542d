"""A machine's life: wanted, up, handed from run to run, released, gone."""

from __future__ import annotations

from math import inf

from orca.engine import runs
from orca.partitions import duration_text
from orca.policy.budget import MIN_SECONDS, hourly_price
from orca.policy.placement import keep_warm_seconds, shape, warm_machine
from orca.state import Charge, Machine, Phase, Run, World

START_SECONDS = 900  # for a machine's orca to report, or its run fails


def start_on_machine(world: World, run: Run, now: float) -> None:
    """Starts an attempt on a warm machine, or records that a new one is wanted for it."""
    pipeline = world.states[run.pipeline].pipeline
    if machine := warm_machine(world, pipeline):
        _end_charge(world, machine, now)
        machine.run, machine.idle_since = run.id, None
    else:
        name = f"orca-{world.id}-{run.id}-{run.attempts + 1}"
        machine = Machine(
            name, pipeline.name, pipeline.placement, shape(world.project, pipeline), now, run.id
        )
    world.save_machine(machine)
    world.last_ids.charge += 1
    hourly = hourly_price(world.project, pipeline)
    world.save_charge(
        Charge(world.last_ids.charge, machine.id, pipeline.name, run.id, run.is_fill, hourly, now)
    )
    runs.start_attempt(world, run, machine.id, now)


def run_on(world: World, machine: Machine) -> Run | None:
    run = world.running.get(machine.run)
    return run if run and run.owner == machine.id else None


def tend(world: World, now: float) -> tuple[list[Run], float]:
    """Releases machines that are no longer wanted. Returns the runs that ended, and when to look again."""
    ended, again = [], inf
    for machine in list(world.machines.values()):
        run = run_on(world, machine)
        if machine.phase is Phase.STARTING and run and run.cancelling:
            ended += lose(world, machine, None, now)
        elif machine.phase is Phase.STARTING and run and now >= machine.created + START_SECONDS:
            why = f"its machine didn't start within {duration_text(START_SECONDS)}"
            ended += lose(world, machine, ": ".join(filter(None, [why, machine.trouble])), now)
        elif machine.phase is Phase.STARTING and run:
            again = min(again, machine.created + START_SECONDS)
        elif machine.phase is not Phase.ENDING and machine.id not in world.owners:
            release(world, machine, now)
        elif machine.phase is Phase.UP and not run:
            again = min(again, _idle(world, machine, now))
    return ended, again


def _idle(world: World, machine: Machine, now: float) -> float:
    if machine.idle_since is None:
        machine.idle_since = now
        world.save_machine(machine)
    until = machine.idle_since + keep_warm_seconds(world, machine)
    if now >= until:
        release(world, machine, now)
        return inf
    _expect_end(world, machine, until)
    return until


def release(world: World, machine: Machine, now: float) -> None:
    """From here on it can record nothing, and whichever runtime looks next ends it."""
    machine.phase, machine.released = Phase.ENDING, now
    world.drop_owner(machine.id)
    world.save_machine(machine)
    _expect_end(world, machine, now)


def lose(world: World, machine: Machine, why: str | None, now: float) -> list[Run]:
    """Gives up on a machine. Its run fails if it never came up, and otherwise counts a death."""
    run, came_up = run_on(world, machine), machine.phase is Phase.UP
    machine.trouble = why or machine.trouble
    release(world, machine, now)
    if run is None:
        return []
    if came_up or why is None:
        runs.lose_attempt(world, run, now, why)
    else:
        run.failed_keys, run.error = run.owed, why
        runs.end_attempt(world, world.states[run.pipeline].pipeline, run, now)
    return [run]


def mark_gone(world: World, machine: Machine, ended: float) -> None:
    machine.phase, machine.ended = Phase.GONE, ended
    world.save_machine(machine)
    # One that its provider refused outright cost nothing.
    _end_charge(world, machine, _billed_until(machine, ended) if machine.handles else machine.created)


def _billed_until(machine: Machine, ended: float) -> float:
    return max(ended, machine.created + MIN_SECONDS) if machine.placement == "ec2" else ended


def _open_charges(world: World, machine: Machine) -> list[Charge]:
    charges = world.states[machine.pipeline].charges.values()
    return [charge for charge in charges if charge.ended is None and charge.machine == machine.id]


def _expect_end(world: World, machine: Machine, at: float) -> None:
    for charge in _open_charges(world, machine):
        if charge.due != (due := _billed_until(machine, at)):
            charge.due = due
            world.save_charge(charge)


def _end_charge(world: World, machine: Machine, at: float) -> None:
    for charge in _open_charges(world, machine):
        charge.ended = max(at, charge.started)
        world.save_charge(charge)
