"""The files that a `files` pattern matches, by key."""

from __future__ import annotations

import fnmatch
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path, PurePath

from orca.errors import UsageError

_PARTITION = "{partition}"
_TOKEN = re.compile(r"(\{partition\}|\*+|\?|\[!?+.[^\]]*\])")
_TIME_KEY = r"(?<!\d)\d{4}-(?:[Ww]\d\d|\d\d(?:-\d\d(?:[Tt]\d\d)?)?)(?!\d)"
_ANY_DEPTH = "**"

Match = tuple[str, str, os.stat_result]  # key, path and status; the key is empty without {partition}


def matches(root: str, pattern: str, keyed: bool) -> Iterator[Match]:
    """Unlike a shell's glob, it raises if a folder can't be read. A folder that matches gives all in it."""
    parts = [_compiled(part, keyed) for part in PurePath(os.path.expanduser(pattern)).parts]  # noqa: PTH111
    try:
        yield from _walk(root, parts, "")
    except OSError as error:
        raise UsageError(f"can't read {Path(error.filename or root)}: {error.strerror}") from None


def _compiled(part: str, keyed: bool) -> str | re.Pattern[str]:
    if part == _ANY_DEPTH or not _TOKEN.search(part):
        return part
    regex = "" if part.startswith(".") else r"(?!\.)"
    for token in _TOKEN.split(part):
        if token == _PARTITION:
            regex += "(?P=key)" if "(?P<key>" in regex else f"(?P<key>{'.+' if keyed else _TIME_KEY})"
        elif token.startswith("*"):
            regex += ".*?"
        else:
            regex += fnmatch.translate(token)[:-2]  # without its anchor
    return re.compile(regex, re.ASCII | re.DOTALL)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except (FileNotFoundError, NotADirectoryError):
        return []


def _walk(path: str, parts: list[str | re.Pattern[str]], key: str) -> Iterator[Match]:
    if not parts or parts == [_ANY_DEPTH]:
        yield from _files_in(path, key)
        return
    part, *rest = parts
    if part == _ANY_DEPTH:
        yield from _walk(path, rest, key)
        for entry in _entries(path):
            if not entry.name.startswith(".") and entry.is_dir(follow_symlinks=False):
                yield from _walk(entry.path, parts, key)
    elif isinstance(part, str):
        yield from _walk(os.path.join(path, part), rest, key)  # noqa: PTH118 - a Path costs more than the call
    else:
        for entry in _entries(path):
            if found := part.fullmatch(entry.name):
                named = found.groupdict().get("key", key)
                if key in ("", named):
                    yield from _walk(entry.path, rest, named)


def _files_in(path: str, key: str) -> Iterator[Match]:
    try:
        status = os.stat(path)  # noqa: PTH116
    except (FileNotFoundError, NotADirectoryError):
        return
    if not stat.S_ISDIR(status.st_mode):
        yield key, path, status
        return
    for entry in _entries(path):
        if not entry.name.startswith(".") and not (entry.is_symlink() and entry.is_dir()):
            yield from _files_in(entry.path, key)
