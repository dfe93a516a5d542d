"""Which owners are alive on this host. Each holds a file lock, which the system frees however it dies."""

from __future__ import annotations

import fcntl
import os
from contextlib import suppress
from pathlib import Path


class Presence:
    def __init__(self, folder: Path) -> None:
        # The name is taken once: a laptop's changes with its network.
        self._folder = folder / os.uname().nodename

    def _lock_file(self, owner: str) -> Path:
        return self._folder / f"{owner}.lock"

    def _idle_file(self, owner: str) -> Path:
        return self._folder / f"{owner}.idle"

    def steps_file(self, owner: str) -> Path:
        """A file that every step of `owner` holds open, by which those that survive it are found."""
        return self._folder / f"{owner}.steps"

    def scratch_folder(self, owner: str) -> Path:
        return self._folder / f"{owner}.scratch"

    def arrive(self, owner: str) -> int:
        """Takes the lock, and returns the descriptor that keeps it. The owner begins idle."""
        self._folder.mkdir(parents=True, exist_ok=True)
        # Locked before it gets its name, so that it is never seen free while its owner lives.
        draft = self._lock_file(owner).with_suffix(".new")
        fd = os.open(draft, os.O_CREAT | os.O_WRONLY, 0o644)
        fcntl.flock(fd, fcntl.LOCK_EX)
        self._idle_file(owner).touch()
        draft.rename(self._lock_file(owner))
        return fd

    def is_idle(self, owner: str) -> bool:
        """Whether it is arriving or leaving, and so has no steps and needs no lease."""
        return self._idle_file(owner).exists()

    def set_idle(self, owner: str, idle: bool) -> None:
        if idle:
            with suppress(OSError):  # without the file, others only look for steps that aren't there
                self._idle_file(owner).touch()
        else:
            self._idle_file(owner).unlink(missing_ok=True)

    def leave(self, owner: str) -> None:
        import shutil

        shutil.rmtree(self.scratch_folder(owner), ignore_errors=True)
        for file in (self.steps_file(owner), self._lock_file(owner), self._idle_file(owner)):
            with suppress(OSError):  # a neighbour was first, or the file is another user's
                file.unlink()

    def owners(self) -> set[str]:
        """Those that have arrived on this host and not left."""
        try:
            names = os.listdir(self._folder)  # noqa: PTH208 - every tick asks, and Paths cost more
        except OSError:
            return set()
        return {name.removesuffix(".lock") for name in names if name.endswith(".lock")}

    def died(self, owner: str) -> bool:
        """False also when it can't be told from here, as for an owner on another host."""
        try:
            with self._lock_file(owner).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError:
            return False
        return True
