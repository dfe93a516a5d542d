"""What the compiler has to say about a file, and at which line."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from orca.compile.lines import KeyPath, key_lines
from orca.errors import UsageError

_LONGEST_MESSAGE = 600
_NAMES_SHOWN = 3


@dataclass(frozen=True)
class Problem:
    """An error or a warning about the key at `path`, before its line is known."""

    path: KeyPath
    message: str


@dataclass(frozen=True)
class Diagnostic:
    filename: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.filename}:{self.line}: {self.message}"


class ConfigError(UsageError):
    """Every mistake in a file, in line order."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = list(diagnostics)
        super().__init__("\n".join(map(str, self.diagnostics)))


@dataclass(frozen=True)
class Source:
    """A valid TOML text and what it holds. Lines are found only when one is asked for."""

    filename: str
    text: str
    document: Mapping[str, Any]

    @cached_property
    def _lines(self) -> dict[KeyPath, int]:
        return key_lines(self.text)

    def line(self, path: KeyPath) -> int:
        origin = self._origin(path)
        while origin and origin not in self._lines:
            origin = origin[:-1]
        return self._lines.get(origin, 1)

    def _origin(self, path: KeyPath) -> KeyPath:
        """`path`, or its place in [defaults] if the pipeline's value came from there."""
        if path in self._lines or len(path) < 3 or path[0] != "pipelines":
            return path
        inherited: KeyPath = ("defaults", *path[2:])
        if path[:3] not in self._lines and inherited[:2] in self._lines:
            return inherited
        if path[2] == "steps" and len(path) > 4 and path[:5] not in self._lines:
            inherited = ("defaults", *path[4:])
        return inherited if inherited in self._lines else path

    def diagnostics(self, problems: Iterable[Problem], prefix: str = "") -> list[Diagnostic]:
        """In line order. What a line of [defaults] does to many pipelines is said once."""
        alike: dict[tuple[KeyPath, str], list[Problem]] = {}
        for problem in dict.fromkeys(problems):
            origin, wording = self._origin(problem.path), problem.message
            if origin != problem.path:
                wording = wording.replace(f'"{problem.path[1]}"', "", 1)
            alike.setdefault((origin, wording), []).append(problem)
        found = [
            Diagnostic(self.filename, self.line(first.path), prefix + one_line(first.message) + _also(rest))
            for first, *rest in alike.values()
        ]
        return sorted(found, key=lambda diagnostic: diagnostic.line)


def _also(problems: list[Problem]) -> str:
    names = [f'"{name}"' for name in dict.fromkeys(problem.path[1] for problem in problems)]
    if not names:
        return ""
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return f" (also for {', '.join(names[:_NAMES_SHOWN])}{more})"


def one_line(message: str) -> str:
    """Messages quote the file: keep them to one printable line, whose end, the fix, survives."""
    if len(message) > _LONGEST_MESSAGE:
        half = _LONGEST_MESSAGE // 2
        message = f"{message[:half]} ... {message[-half:]}"
    if message.isprintable():
        return message
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in message)
