"""Which owners are alive on this host. Each holds a file lock, which the system frees however it dies."""

from __future__ import annotations

import fcntl
import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Presence:
    folder: Path

    def _host_folder(self) -> Path:
        return self.folder / os.uname().nodename

    def _lock_file(self, owner: str) -> Path:
        return self._host_folder() / f"{owner}.lock"

    def steps_file(self, owner: str) -> Path:
        """A file that every step of `owner` holds open, by which those that survive it are found."""
        return self._host_folder() / f"{owner}.steps"

    def scratch(self, owner: str) -> Path:
        return self._host_folder() / f"{owner}.scratch"

    def arrive(self, owner: str) -> int:
        """Takes the lock, and returns the descriptor that keeps it."""
        self._host_folder().mkdir(parents=True, exist_ok=True)
        # Locked before it gets its name, so that it is never seen free while its owner lives.
        draft = self._lock_file(owner).with_suffix(".new")
        fd = os.open(draft, os.O_CREAT | os.O_WRONLY, 0o644)
        fcntl.flock(fd, fcntl.LOCK_EX)
        draft.rename(self._lock_file(owner))
        return fd

    def leave(self, owner: str) -> None:
        import shutil

        shutil.rmtree(self.scratch(owner), ignore_errors=True)
        self.steps_file(owner).unlink(missing_ok=True)
        self._lock_file(owner).unlink(missing_ok=True)

    def owners(self) -> set[str]:
        """Those that have arrived on this host and not left."""
        return {path.stem for path in self._host_folder().glob("*.lock")}

    def died(self, owner: str) -> bool:
        """False also when it can't be told from here, as for an owner on another host."""
        try:
            with self._lock_file(owner).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError:
            return False
        return True
