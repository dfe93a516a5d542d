"""What is known of each partition. It is permanent: pruning run history leaves it alone."""

from __future__ import annotations

from collections.abc import Mapping
from enum import StrEnum

from orca.partitions import EMPTY, KeySet
from orca.state.journal import Journal


class Fact(StrEnum):
    # Kept per pipeline and data version.
    DONE = "done"
    TRIED = "tried"  # a fill run of it failed or was cancelled
    TOLD_COMPLETE = "told_complete"  # it was the `start` or `end` of a fill that an alert called complete

    # Kept per pipeline and partition kind.
    SKIPPED = "skipped"
    STALE = "stale"
    REFIRE = "refire"  # a fire found it taken, so it runs once more
    UNFINISHED = "unfinished"  # an attempt may have half written it
    TOLD_LATE = "told_late"  # an alert has said that it is past its deadline
    LISTED = "listed"  # a keyed pipeline's `keys` command printed it, when last asked

    # Kept per outside dataset and partition kind.
    ARRIVED = "arrived"


class Ledger:
    """Sets of keys by subject (a pipeline or dataset), fact and scope (a data version or kind)."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._sets: dict[tuple[str, str], dict[str, KeySet]] = {}

    def scopes(self, subject: str, fact: str) -> Mapping[str, KeySet]:
        return self._sets.get((subject, fact), {})

    def get(self, subject: str, fact: str, scope: str) -> KeySet:
        return self.scopes(subject, fact).get(scope, EMPTY)

    def add(self, subject: str, fact: Fact, scope: str, keys: KeySet) -> None:
        before = self.get(subject, fact, scope)
        if new := keys - before:
            self._change(subject, fact, scope, before | new, new)

    def remove(self, subject: str, fact: Fact, scope: str, keys: KeySet) -> None:
        before = self.get(subject, fact, scope)
        if gone := keys & before:
            self._change(subject, fact, scope, before - gone, gone)

    def load(self, subject: str, fact: str, scope: str, keys: KeySet) -> None:
        self._sets.setdefault((subject, fact), {})[scope] = keys

    def rename(self, old: str, new: str) -> None:
        """A dataset of the same name keeps its own."""
        for fact in Fact:
            if fact is not Fact.ARRIVED and (old, fact) in self._sets:
                self._sets[new, fact] = self._sets.pop((old, fact))

    def _change(self, subject: str, fact: Fact, scope: str, keys: KeySet, changed: KeySet) -> None:
        self.load(subject, fact, scope, keys)
        entry = (subject, fact.value, scope)
        self._journal.ledger[entry] = self._journal.ledger.get(entry, EMPTY) | changed
