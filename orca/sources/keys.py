"""A keyed pipeline's keys, from its `keys` command."""

from __future__ import annotations

from orca.errors import UsageError
from orca.partitions import MAX_KEYS, check_keyed
from orca.project import Pipeline
from orca.sources.capture import argv_of, capture
from orca.sources.environment import pipeline_env

TIMEOUT_SECONDS = 600


def run_keys_command(pipeline: Pipeline, root: str) -> list[str]:
    assert pipeline.keys is not None
    try:
        env, secrets = pipeline_env(pipeline, root)
        printed = capture(argv_of(pipeline.keys, pipeline.shell), root, TIMEOUT_SECONDS, env, secrets)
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
