"""What is known of each partition. It is permanent: pruning run history leaves it alone."""

from __future__ import annotations

from collections.abc import Mapping, Set
from enum import StrEnum

from orca.partitions import EMPTY, KeySet
from orca.state.journal import Journal


class Fact(StrEnum):
    """Something that can be true of a partition."""

    # An index of the build records, written only by `orca.state.builds`, which defines each of them.
    BUILT = "built"
    MADE_BY = "made_by"
    PARTIAL = "partial"
    STALE = "stale"
    SKIPPED = "skipped"
    UNFINISHED = "unfinished"
    UNGATHERED = "ungathered"
    EARLY = "early"
    CHANGED = "changed"
    BROKEN = "broken"
    UPGRADED = "upgraded"
    EMPTY = "empty"
    REJECTED = "rejected"
    SUSPECT = "suspect"

    CODE = "code"  # a step last ran for it with this fingerprint; the scope is kind, step and fingerprint
    BEHIND = "behind"  # stale only because an input was, when a mark forgot that: no cause for a trigger
    ERASED = "erased"  # a mark took its success away, and may have left its data
    NEVER_GATHERED = "never_gathered"  # it was UNGATHERED when its steps began again, and hasn't finished

    # What the triggers remember.
    TRIED = "tried"  # a fill run of it failed or was cancelled, under this data version
    EDITED = "edited"  # its code was edited after a run that is still live had begun it
    FIRED = "fired"  # a fire asked for it, and no run has begun it since
    RERUN = "rerun"  # `rerun_after` owes it a run; the scope is the kind and the delay
    KEYLESS = "keyless"  # only snapshots that name no keys have reached it
    READ_UNSEEN = "read_unseen"  # it began while runs kept commits back; the scope is kind and their last ID
    LISTED = "listed"  # a keyed pipeline's `keys` command printed it, when last asked

    # What alerts have said.
    TOLD_COMPLETE = "told_complete"  # it was the `start` or `end` of a fill that was called complete

    # Of an outside dataset, by the kind of its keys.
    ARRIVED = "arrived"  # a snapshot named it, or a person marked it as done
    HOLE = "hole"  # a person marked it as skipped, and it hasn't arrived since


DATASET_FACTS = (Fact.ARRIVED, Fact.HOLE)
_NO_SCOPES: Mapping[str, KeySet] = {}


class Ledger:
    """Sets of keys by subject (a pipeline or dataset), fact and scope (a data version or kind)."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._sets: dict[tuple[str, str], dict[str, KeySet]] = {}
        self._subjects: dict[str, set[str]] = {}  # by fact
        self._facts: dict[str, set[Fact]] = {}  # by subject
        self.memo: dict[tuple[str, str], KeySet] = {}  # for what policy derives from it; any change clears it

    def scopes(self, subject: str, fact: str) -> Mapping[str, KeySet]:
        """Those with any keys."""
        return self._sets.get((subject, fact), _NO_SCOPES)

    def facts_of(self, subject: str) -> set[Fact]:
        """Those with which it has had any keys."""
        return self._facts.setdefault(subject, set())

    def subjects(self, fact: str) -> Set[str]:
        """Those that have had any keys with `fact`."""
        return self._subjects.get(fact, frozenset())

    def get(self, subject: str, fact: str, scope: str) -> KeySet:
        return self._sets.get((subject, fact), _NO_SCOPES).get(scope, EMPTY)

    def add(self, subject: str, fact: Fact, scope: str, keys: KeySet) -> None:
        before = self.get(subject, fact, scope)
        if new := keys - before:
            self._change(subject, fact, scope, before | new, new)

    def remove(self, subject: str, fact: Fact, scope: str, keys: KeySet) -> None:
        before = self.get(subject, fact, scope)
        if gone := keys & before:
            self._change(subject, fact, scope, before - gone, gone)

    def remove_all(self, subject: str, fact: Fact, kind: str, keys: KeySet, but: str | None) -> None:
        """Takes `keys` out under every scope of that kind, except `but`."""
        if (scopes := self._sets.get((subject, fact))) and (len(scopes) > 1 or but not in scopes):
            for scope in list(scopes):
                if scope != but and scope.partition(" ")[0] == kind:
                    self.remove(subject, fact, scope, keys)

    def load(self, subject: str, fact: str, scope: str, keys: KeySet) -> None:
        if keys:
            if (subject, fact) not in self._sets:
                self._add_entry(subject, Fact(fact), {})
            self._sets[subject, fact][scope] = keys
        else:
            self._sets.get((subject, fact), {}).pop(scope, None)
        self.memo.clear()

    def copy(self, journal: Journal, but: Fact) -> Ledger:
        """With every fact except one. Its changes go to `journal`."""
        copy = Ledger(journal)
        for (subject, fact), scopes in self._sets.items():
            if fact != but:
                copy._add_entry(subject, Fact(fact), dict(scopes))
        return copy

    def rename(self, old: str, new: str) -> None:
        """Moves a pipeline's facts to its new name. Those of a dataset with the old name stay."""
        for fact in Fact:
            if fact not in DATASET_FACTS and (old, fact) in self._sets:
                self._add_entry(new, fact, self._sets.pop((old, fact)))

    def _add_entry(self, subject: str, fact: Fact, scopes: dict[str, KeySet]) -> None:
        self._sets[subject, fact] = scopes
        self._subjects.setdefault(fact, set()).add(subject)
        self.facts_of(subject).add(fact)

    def _change(self, subject: str, fact: Fact, scope: str, keys: KeySet, changed: KeySet) -> None:
        self.load(subject, fact, scope, keys)
        entry, changes = (subject, str(fact), str(scope)), self._journal.ledger
        changes[entry] = changes[entry] | changed if entry in changes else changed
