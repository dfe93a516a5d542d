"""The script that an EC2 instance boots with. Anyone who may describe the instance can read it."""

from __future__ import annotations

import shlex

from orca.engine.machines import START_SECONDS
from orca.placements import RefusedError, machine_command
from orca.project import Ec2Settings

MAX_BYTES = 16 * 1024

# `setup` shares a subshell with orca, so that its exports reach orca, but its traps, its PATH and its
# `exit` can't keep the instance alive. The timer starts before the trap is set: a subshell that is
# killed as it starts runs the traps it was forked with.
_SCRIPT = """\
#!/bin/bash
(sleep {seconds} && echo 'orca: setup took too long' && shutdown -h now) &
orca_timer=$!
trap 'shutdown -h now' EXIT
(
  set -eo pipefail
  export HOME="${{HOME:-/root}}" ORCA_WORKERS={workers}
  read -r ORCA_HEAD_ADDRESS _ <<< {head_address}
  export ORCA_HEAD_ADDRESS
  eval {setup}
  cd -- {folder}
  kill "$orca_timer"
  exec {command}
)
echo "orca: ending this instance after exit $?"
"""


def user_data(settings: Ec2Settings, machine_id: str, workers: int, head_address: str | None = None) -> str:
    """The head's or, given the head's address, a worker instance's."""
    script = _SCRIPT.format(
        seconds=START_SECONDS,
        workers=workers,
        head_address=shlex.quote(head_address) if head_address else '"$(hostname -I)"',
        setup=shlex.quote(settings.setup),
        folder=shlex.quote(settings.folder),
        command=shlex.join(machine_command(machine_id) + (["--head", head_address] if head_address else [])),
    )
    if (size := len(script.encode())) > MAX_BYTES:
        raise RefusedError(
            f"`setup` in [ec2] makes {size:,} bytes of user data, and EC2 takes {MAX_BYTES:,}: "
            "move some of it to the image, or to a script that it fetches"
        )
    return script
