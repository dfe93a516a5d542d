"""Records what a poll found. Polling is slow and happens elsewhere; these run inside a transaction."""

from __future__ import annotations

from collections.abc import Iterable

from orca.engine import snapshots
from orca.policy.polls import CLOCK_SLACK, not_committed, possible_writers
from orca.project import Dataset
from orca.state import World
from orca.state.sources import Found, Held, Polled, SourceState
from orca.store import history
from orca.store.database import Database


def record_poll(
    db: Database, world: World, asked: Dataset, cursor: str | None, polled: Polled, now: float
) -> list[str]:
    """Records a poll of `asked` that began at `cursor`. Returns what is news to a person."""
    declared = world.project.datasets.get(asked.name)
    source = world.sources.get(asked.name) or SourceState(asked.name)
    if declared is None or declared.source != asked.source or source.cursor != cursor:
        return []  # a registration or another runtime's poll came between; the next poll is sound
    news = _note_error(world, source, polled.error, now)
    if polled.error:
        return news
    if polled.cursor != source.cursor:
        source.cursor = polled.cursor
        world.save_source(source)
    if cursor is None:
        snapshots.adopt(world, asked.name, polled.found)
        return news
    for notice in polled.notices:
        source.notices.append(notice)
        world.save_source(source)
        news.append(f"{asked.name}: {notice.text}: {notice.fix(asked.name)}")
    held = {each.found.snapshot for each in source.held}
    is_ours = asked.name in world.project.writers or asked.sense is not None
    outside = []
    for found in _new(db, asked.name, polled.found):
        if found.snapshot in held or (found.by_orca and is_ours):
            continue
        if runs := possible_writers(world, asked.name, found):
            source.held.append(Held(found, runs))
            world.save_source(source)
        else:
            outside.append(found)
    _commit(db, world, asked.name, outside, now)
    return news


def release_held(db: Database, world: World, now: float) -> None:
    """Records the held snapshots whose possible writers have ended. Call it every tick."""
    for source in world.sources.values():
        if free := [each for each in source.held if world.running.keys().isdisjoint(each.runs)]:
            source.held = [each for each in source.held if not world.running.keys().isdisjoint(each.runs)]
            world.save_source(source)
            _commit(db, world, source.dataset, _new(db, source.dataset, [each.found for each in free]), now)


def _note_error(world: World, source: SourceState, error: str, now: float) -> list[str]:
    """An outage is news when it begins and when it ends, however its message varies meanwhile."""
    before = source.error
    if error == before:
        return []
    source.error, source.error_since = error, (source.error_since or now) if error else None
    world.save_source(source)
    if error:
        return [] if before else [f"can't poll {source.dataset}: {error}"]
    return [f"{source.dataset} can be polled again"]


def _new(db: Database, dataset: str, found: Iterable[Found]) -> list[Found]:
    """Those whose ID isn't recorded. An ID given twice is one snapshot, with the keys of both."""
    by_id: dict[str, Found] = {}
    for each in found:
        by_id[each.snapshot] = by_id[each.snapshot].joined(each) if each.snapshot in by_id else each
    known = history.known_snapshots(db, dataset, list(by_id))
    return [each for snapshot, each in by_id.items() if snapshot not in known]


def _commit(db: Database, world: World, dataset: str, found: Iterable[Found], now: float) -> None:
    unsaved = [
        commit for commit in world.journal.commits.values() if commit.run and commit.dataset == dataset
    ]
    for each in found:
        left: Found | None = each
        if any(commit.snapshot == each.snapshot for commit in unsaved):
            continue
        if each.at is not None and dataset in world.project.writers:
            later = {
                c.id: c for c in (*history.commits_written_after(db, dataset, each.at), *unsaved)
            }.values()
            during = (c for c in later if c.written and c.written[0] - CLOCK_SLACK <= each.at <= c.written[1])
            left = not_committed(world, dataset, each, during)
        if left:
            snapshots.commit_outside(world, dataset, left.keys, left.snapshot, now)
