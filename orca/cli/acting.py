"""The commands that queue work, or change what the store holds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import click

from orca.cli.frame import NoConfigError, Session, command, say, warn
from orca.errors import UsageError

if TYPE_CHECKING:
    from orca.engine.marks import Mark
    from orca.partitions import KeySet
    from orca.state import Run, World
    from orca.store import Store

_LEFT_OUT = {
    "outside": "before the pipeline's start, after its end or not begun",
    "live": "in a live run or next in a rebuild",
    "done": "done (--rerun runs them again)",
    "missing": "not done, so not stale",
}


@command()
@click.argument("pipeline")
@click.argument("keys", required=False)
def start(session: Session, pipeline: str, keys: str | None) -> None:
    """Queue one run of a pipeline, done or not.

    KEYS is KEY[..KEY][,...] or @all. Without it, the run takes the partition that a schedule would now.
    """
    from orca.operations import runs

    with session.open() as store:
        queued = runs.start(store, pipeline, keys, session.now())
        left_out = _left_out(queued.world, pipeline, queued.left_out)
        _show_run(session, store, queued.runs[0], "Queued", {"left_out": left_out})
        _warn_if_held(store, [pipeline])


@command()
@click.argument("pipeline")
@click.argument("keys")
@click.option("--rerun", is_flag=True, help="Run the partitions that are done, too.")
@click.option("--stale", is_flag=True, help="Run only done partitions whose inputs have changed since.")
@click.option("--dry-run", is_flag=True, help="Show its runs, cost and end, and queue nothing.")
def backfill(session: Session, pipeline: str, keys: str, rerun: bool, stale: bool, dry_run: bool) -> None:
    """Queue runs for the partitions that are neither done nor live.

    KEYS is KEY[..KEY][,...] in any time kind, or @all.
    """
    from orca.operations import runs
    from orca.policy.reason import count

    if rerun and stale:
        raise UsageError(
            "--rerun takes every done partition and --stale only the stale ones: give one of them"
        )
    with session.open(read_only=dry_run) as store:
        queued = runs.backfill(
            store, pipeline, keys, session.now(), rerun=rerun, stale=stale, dry_run=dry_run
        )
        report = {
            "pipeline": pipeline,
            **_keys(queued.world, pipeline, queued.keys),
            "dry_run": dry_run,
            "run_count": queued.run_count,
            "runs": [run.id for run in queued.runs],
            "left_out": _left_out(queued.world, pipeline, queued.left_out),
        }
        verb = "Would queue" if dry_run else "Queued"
        headline = f"{verb} {count(queued.run_count, 'run')} of {_subject(report)}."
        if dry_run:
            from orca.plan.forecast import backfill_forecast

            report["forecast"] = backfill_forecast(queued.world, pipeline, queued.keys, session.now())
        _show(session, report, headline if queued.keys else f"Nothing to queue for {pipeline}.")
        if queued.runs:
            _warn_if_held(store, [pipeline])


@command()
@click.argument("dataset")
@click.argument("keys")
@click.option("--widen", is_flag=True, help="Follow the edges: a day, so its month, so that month's days.")
@click.option("--dry-run", is_flag=True, help="Show its plan and cost, and queue nothing. Needs no store.")
def rebuild(session: Session, dataset: str, keys: str, widen: bool, dry_run: bool) -> None:
    """Rerun everything downstream of a dataset, level by level.

    KEYS is KEY[..KEY][,...] in any time kind, or @all.
    """
    from orca.cli.render.rebuilds import rebuild_lines
    from orca.operations import datasets
    from orca.plan.reports import rebuild_report
    from orca.policy.rebuilds import plan_rebuild
    from orca.state import Rebuild

    def show(report: dict[str, Any], notes: list[str]) -> None:
        _show(
            session, report | {"notes": notes}, *rebuild_lines(report), *(f"Note: {note}" for note in notes)
        )

    now = session.now()
    if dry_run:
        from orca.plan.forecast import rebuild_forecast

        world, notes = _as_if_registered(session)
        plan = plan_rebuild(world, dataset, keys, now, widen)
        planned = rebuild_report(world, Rebuild(0, dataset, keys.strip(), now, plan.entries))
        forecast = rebuild_forecast(world, plan.entries, now)
        show(planned | {"id": None, "status": None, "forecast": forecast}, plan.notes + notes)
        return
    with session.open() as store:
        made, notes = datasets.rebuild(store, dataset, keys, now, widen)
        with store.read() as world:
            report = rebuild_report(world, made)
        show(report, notes)
        _warn_if_held(store, made.plan)


def _as_if_registered(session: Session) -> tuple[World, list[str]]:
    """The store with the config registered, unsaved, and a note if they differ. Either may be missing."""
    from orca.engine.registration import register

    world = session.scratch()
    try:
        project = session.compile().project
    except NoConfigError:
        if not world.states:
            raise
        return world, []
    differs = world.states and project.pipelines != world.project.pipelines
    register(world, project, session.now())
    return world, ["this follows the config, which has changed: `orca register` it first"] if differs else []


@command()
@click.argument("dataset")
@click.argument("keys", required=False)
@click.option("--snapshot", metavar="ID", help="The writer's own ID for it. The same ID twice counts once.")
def commit(session: Session, dataset: str, keys: str | None, snapshot: str | None) -> None:
    """Record that something other than orca wrote to a dataset.

    KEYS is the partitions written, as KEY[..KEY][,...]. Sensors that read the dataset run them.
    """
    from orca.operations import datasets

    with session.open() as store:
        done = datasets.commit(store, dataset, keys, snapshot, session.now())
        with store.read() as world:
            has_keys = {name: world.states[name].pipeline.grid.timed for name, _, _ in done.sensors}
        woken, lines = [], [f"Recorded snapshot {done.snapshot} of {dataset}."]
        for name, ranges, note in done.sensors:
            if note or (has_keys[name] and not ranges):
                lines.append(f"{name} won't run: {note or 'those keys are ' + _LEFT_OUT['outside']}.")
            else:
                woken.append(name)
                lines.append(f"{name} will run {_first_few(ranges)}".rstrip() + ".")
        if not done.new:
            lines = [f"Snapshot {done.snapshot} of {dataset} was already recorded, so nothing changed."]
        elif not done.sensors:
            lines.append("No sensor reads it, so nothing will run: `orca rebuild` runs its readers.")
        sensors = [{"pipeline": name, "ranges": ranges, "note": note} for name, ranges, note in done.sensors]
        report = {"dataset": dataset, "snapshot": done.snapshot, "new": done.new, "sensors": sensors}
        _show(session, report, *lines)
        if woken:
            _warn_if_held(store, woken)


@command()
@click.argument("pipeline")
@click.argument("keys")
@click.option("--done", is_flag=True, help="The data exists: count it as done.")
@click.option("--skipped", is_flag=True, help="Accept a hole that nothing should fill or wait for.")
@click.option("--missing", is_flag=True, help="Forget what is known, so that a fill takes it again.")
def mark(session: Session, pipeline: str, keys: str, done: bool, skipped: bool, missing: bool) -> None:
    """Set the state of partitions by hand. No sensor runs because of it.

    --done and --skipped also take an outside dataset for PIPELINE, to release what waits for those keys.
    There @all only dismisses its notices.
    """
    from orca.operations import datasets, pipelines

    flags: dict[Mark, bool] = {"done": done, "skipped": skipped, "missing": missing}
    chosen = [how for how, given in flags.items() if given]
    if len(chosen) != 1:
        raise UsageError("give exactly one of --done, --skipped and --missing")
    with session.open() as store:
        if not missing and datasets.mark_arrived(store, pipeline, keys):
            is_all = keys.strip() == "@all"
            line = (
                f"Dismissed the notices of {pipeline}."
                if is_all
                else f"Nothing waits for {pipeline} {keys} now."
            )
            _show(session, {"dataset": pipeline, "ranges": keys, "marked": chosen[0]}, line)
            return
        marked, outside = pipelines.mark(store, pipeline, keys, chosen[0], session.now())
        with store.read() as world:
            report = {
                "pipeline": pipeline,
                **_keys(world, pipeline, marked),
                "marked": chosen[0],
                "left_out": _left_out(world, pipeline, {"outside": outside}),
            }
    _show(session, report, f"Marked {_subject(report)} as {chosen[0]}.")


@command()
@click.argument("run_id", metavar="RUN", type=int)
def resume(session: Session, run_id: int) -> None:
    """Queue a failed or cancelled run again. What has succeeded isn't repeated."""
    from orca.operations import runs

    with session.open() as store:
        run = runs.resume(store, run_id, session.now())
        _show_run(session, store, run, "Resumed")
        _warn_if_held(store, [run.pipeline])


@command()
@click.argument("run_id", metavar="[RUN]", type=int, required=False)
@click.option("--rebuild", "rebuild_id", metavar="ID", type=int, help="Cancel a rebuild and its runs.")
def cancel(session: Session, run_id: int | None, rebuild_id: int | None) -> None:
    """Cancel a run or a rebuild. Steps that are going are stopped, and aren't retried."""
    from orca.operations import datasets, runs
    from orca.plan.reports import rebuild_report

    if run_id is not None and rebuild_id is None:
        with session.open() as store:
            run = runs.cancel(store, run_id, session.now())
            _show_run(session, store, run, "Stopping" if run.cancelling else "Cancelled")
            if run.cancelling:
                _warn_if_held(store, [])
    elif rebuild_id is not None and run_id is None:
        with session.open() as store:
            cancelled = datasets.cancel_rebuild(store, rebuild_id, session.now())
            with store.read() as world:
                report = rebuild_report(world, cancelled)
        _show(session, report, f"Cancelled rebuild {rebuild_id}.")
    else:
        raise UsageError("give one thing to cancel: `orca cancel RUN` or `orca cancel --rebuild ID`")


@command()
@click.argument("pipeline")
def pause(session: Session, pipeline: str) -> None:
    """Start nothing more for a pipeline. Runs that are going finish."""
    _set_paused(session, pipeline, True)


@command()
@click.argument("pipeline", required=False)
@click.option("--watchdog", is_flag=True, help="Unpause every pipeline that the watchdog paused.")
def unpause(session: Session, pipeline: str | None, watchdog: bool) -> None:
    """Let a paused pipeline run again."""
    from orca.operations import pipelines

    if (pipeline is None) != watchdog:
        raise UsageError("say what to unpause: `orca unpause PIPELINE` or `orca unpause --watchdog`")
    if pipeline is not None:
        _set_paused(session, pipeline, False)
        return
    with session.open() as store:
        names = pipelines.unpause_tripped(store)
    line = f"Unpaused {_first_few(','.join(names))}." if names else "The watchdog has nothing paused."
    _show(session, {"unpaused": names}, line)


def _set_paused(session: Session, pipeline: str, paused: bool) -> None:
    from orca.operations import pipelines

    with session.open() as store:
        changed = pipelines.set_paused(store, pipeline, paused)
    if changed:
        line = f"{'Paused' if paused else 'Unpaused'} {pipeline}."
    else:
        line = f"{pipeline} {'was already' if paused else 'was not'} paused."
    _show(session, {"pipeline": pipeline, "paused": paused, "changed": changed}, line)


def _keys(world: World, pipeline: str, keys: KeySet) -> dict[str, Any]:
    from orca.plan.reports import keys_report

    return keys_report(world, world.states[pipeline].pipeline.partitions, keys)


def _first_few(ranges: str, most: int = 5) -> str:
    parts = ranges.split(",")
    return ",".join(parts[:most]) + (f" and {len(parts) - most:,} more" if len(parts) > most else "")


def _left_out(world: World, pipeline: str, by_why: Mapping[str, KeySet]) -> dict[str, Any]:
    return {why: _keys(world, pipeline, keys) for why, keys in by_why.items() if keys}


def _subject(report: Mapping[str, Any]) -> str:
    return f"{report['pipeline']} {report['ranges']}".rstrip()


def _show(session: Session, report: Mapping[str, Any], *lines: str) -> None:
    left_out = [
        f"Left out {keys['ranges'] or 'the pipeline'}: {_LEFT_OUT[why]}."
        for why, keys in report.get("left_out", {}).items()
    ]
    session.emit(report, lambda: say("\n".join([*lines, *left_out, *_estimate(report)])))


def _estimate(report: Mapping[str, Any]) -> list[str]:
    if "forecast" not in report or not report["forecast"]["pipelines"]:
        return []
    from orca.cli.render.forecast import forecast_lines

    return ["", *forecast_lines(report["forecast"])]


def _show_run(
    session: Session, store: Store, run: Run, verb: str, more: dict[str, Any] | None = None
) -> None:
    from orca.plan.reports import run_report

    with store.read() as world:
        report = run_report(world, run, store.alive(world), session.now()) | (more or {})
    _show(session, report, f"{verb} run {run.id} of {_subject(report)}.")


def _warn_if_held(store: Store, pipelines: Iterable[str]) -> None:
    """Says what will keep the work just asked for from happening."""
    from orca.policy.placement import has_runtime, worker_hold
    from orca.policy.starts import pipeline_hold

    with store.read() as world:
        alive = store.alive(world)
        holds = [
            f"{state.name} is held: {hold.text}"
            for state in map(world.states.__getitem__, pipelines)
            if (hold := pipeline_hold(world, state) or worker_hold(state.pipeline, alive))
        ]
        if not has_runtime(alive):
            holds.append("no runtime is alive to act on this: start `orca run`")
    for text in holds:
        warn(text)


COMMANDS = (start, backfill, rebuild, commit, mark, resume, cancel, pause, unpause)
