"""The variables that a user's command starts with, whether it is a step, a poll or a `keys` command."""

from __future__ import annotations

import os
import stat
from pathlib import Path

from orca.errors import UsageError
from orca.project import Pipeline, Secret

# Linux starts no program that has a longer `NAME=value`.
MAX_VARIABLE_BYTES = 128 * 1024 - 1

_WITHHELD = ("ORCA_DATABASE_URL", "ORCA_UI_TOKEN", "ORCA_ALERT_URLS")


def inherited_env() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name not in _WITHHELD and not name.startswith("ORCA_PARTITION")
    }


def pipeline_env(pipeline: Pipeline, root: str) -> tuple[dict[str, str], tuple[bytes, ...]]:
    """The pipeline's `env` with its secrets read, and those secrets, to mask in what it prints."""
    env, secrets = {}, []
    for name, value in pipeline.env.items():
        if isinstance(value, Secret):
            env[name] = read_secret(f"env {name}", value, root)
            secrets.append(os.fsencode(env[name]))
        else:
            env[name] = value
    return env, tuple(secrets)


def read_small_file(path: str | os.PathLike[str], limit: int) -> bytes:
    """A file that a user named. A pipe would block the runtime, so only a regular file is opened."""
    if not stat.S_ISREG(os.stat(path).st_mode):  # noqa: PTH116 - a Path costs more than the call
        raise UsageError("it isn't a regular file")
    with open(path, "rb") as file:  # noqa: PTH123
        data = file.read(limit + 1)
    if len(data) > limit:
        raise UsageError(f"it is larger than the limit of {limit:,} bytes")
    return data


def read_secret(name: str, secret: Secret, root: str) -> str:
    if secret.file is None:
        value = os.environ.get(secret.from_env or "")
        if value is None:
            raise UsageError(f"{name} comes from {secret.from_env}, which isn't set; set it for orca")
        return value
    path = Path(root, secret.file)
    try:
        text = read_small_file(path, MAX_VARIABLE_BYTES).decode("utf-8-sig", "surrogateescape")
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise UsageError(f"{name} can't be read from {path}: {reason}; put its value there") from None
    if "\0" in text:
        raise UsageError(f"{name} comes from {path}, which has a NUL byte; save it as UTF-8 text")
    return text.removesuffix("\r\n" if text.endswith("\r\n") else "\n")
