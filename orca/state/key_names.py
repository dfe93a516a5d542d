"""Numbers for the keys of keyed pipelines, so that they make sets just as times do."""

from __future__ import annotations

from collections.abc import Iterable

from orca.partitions import KeySet
from orca.state.journal import Journal


class KeyNames:
    """One numbering serves the whole project, so a key passes from writer to reader unchanged."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.names: list[str] = []
        self._numbers: dict[str, int] = {}

    def load(self, name: str) -> None:
        self._numbers[name] = len(self.names)
        self.names.append(name)

    def add(self, names: Iterable[str]) -> KeySet:
        """The set of `names`. Those that are new get the next numbers."""
        wanted = dict.fromkeys(names)
        for name in wanted:
            if name not in self._numbers:
                self._journal.names.append((len(self.names), name))
                self.load(name)
        return self.known(wanted)

    def known(self, names: Iterable[str]) -> KeySet:
        return KeySet.of(self._numbers[name] for name in names if name in self._numbers)
