"""Runs a command for what it prints."""

from __future__ import annotations

import subprocess

from orca.errors import UsageError
from orca.project import Pipeline


def capture(command: str | tuple[str, ...], pipeline: Pipeline, root: str, timeout: int) -> str:
    argv = (*pipeline.shell, command) if isinstance(command, str) else command
    try:
        done = subprocess.run(argv, cwd=root, capture_output=True, timeout=timeout, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        raise UsageError(str(error)) from None
    return done.stdout.decode("utf-8-sig", "replace")
