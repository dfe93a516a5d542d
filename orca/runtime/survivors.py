"""Finds and stops the steps that outlived their runtime.

No process ID is recorded for this: a kill can land before one is written, and IDs get reused. A step
is known instead by two things that it inherits, of which programs seldom drop both.
"""

from __future__ import annotations

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

OWNER_VARIABLE = "ORCA_OWNER"
_LOOK_SECONDS = 0.02


def stop_survivors(owner: str, steps_file: Path, grace: float) -> None:
    """Returns once none is left. Each gets SIGTERM, and SIGKILL after `grace`."""
    kill_at = time.monotonic() + grace
    groups: set[int] = set()
    asked: set[int] = set()
    while groups := _groups(owner, steps_file, groups):
        # One stuck in the kernel can't be killed, but will never run its own code again either.
        if (overdue := time.monotonic() - kill_at) > grace:
            return
        for group in groups if overdue > 0 else groups - asked:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, signal.SIGKILL if overdue > 0 else signal.SIGTERM)
        asked |= groups
        time.sleep(_LOOK_SECONDS)


def _groups(owner: str, steps_file: Path, known: set[int]) -> set[int]:
    """The process groups with a live member that is a step of `owner`, or is in a group `known` to be one."""
    import psutil

    marker, found = steps_file.resolve(), set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process, group = psutil.Process(pid), os.getpgid(pid)
            if group in found or group == os.getpgrp() or process.status() == psutil.STATUS_ZOMBIE:
                continue
            if group in known or process.environ().get(OWNER_VARIABLE) == owner:
                found.add(group)
                continue
            held = {Path(file.path) for file in process.open_files() if owner in file.path}
            # A stopped owner has the file open too, but beside its lock.
            if marker in held and marker.with_suffix(".lock") not in held:
                found.add(group)
    return found
