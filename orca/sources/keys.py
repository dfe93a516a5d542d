"""A keyed pipeline's keys, from its `keys` command."""

from __future__ import annotations

from orca.errors import UsageError
from orca.partitions import MAX_KEYS, check_keyed
from orca.project import Pipeline
from orca.sources.capture import capture

TIMEOUT_SECONDS = 600


def run_keys_command(pipeline: Pipeline, root: str) -> list[str]:
    if pipeline.keys is None:
        raise UsageError(f"{pipeline.name} has no `keys` command, so @all means nothing: give the keys")
    try:
        printed = capture(pipeline.keys, pipeline, root, TIMEOUT_SECONDS)
    except UsageError as error:
        raise UsageError(f"the `keys` command of {pipeline.name} failed: {error}") from None
    keys = []
    for number, line in enumerate(printed.split("\n"), 1):
        try:
            keys += [check_keyed(line.strip())] if line.strip() else []
        except UsageError as error:
            raise UsageError(f"line {number} from the `keys` command of {pipeline.name}: {error}") from None
    if len(keys) > MAX_KEYS:
        raise UsageError(f"the `keys` command of {pipeline.name} printed more than {MAX_KEYS:,} keys")
    return keys
