"""Copies a SQLite store while it is in use."""

from __future__ import annotations

import os
from contextlib import closing
from pathlib import Path

import apsw

from orca.errors import StoreError, UsageError


def backup(source: Path, target: Path) -> None:
    """It works on the file, not on a Store, so that taking a backup never upgrades the format."""
    if target.exists():
        raise UsageError(f"{target} exists, and a backup replaces nothing: remove it or choose another name")
    if not target.parent.is_dir():
        raise UsageError(f"there is no folder {target.parent}: create it first")
    draft = target.with_name(f".{target.name}.{os.getpid()}.draft")
    try:
        with (
            closing(apsw.Connection(str(source), flags=apsw.SQLITE_OPEN_READWRITE)) as live,
            closing(apsw.Connection(str(draft))) as copy,
        ):
            live.set_busy_timeout(30_000)
            with copy.backup("main", live, "main") as pages:
                pages.step(-1)  # all at once, so from one moment
            # Its runtimes belong to the original: one on the copy must not wait for them or stop them.
            copy.execute("DELETE FROM owners")
        draft.rename(target)
    except apsw.Error as error:
        raise StoreError(f"can't copy the store {source} to {target}: {error}") from None
    finally:
        draft.unlink(missing_ok=True)
