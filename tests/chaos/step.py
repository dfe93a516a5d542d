"""The step of every chaos pipeline. It is its own witness: orca isn't asked what ran."""

import fcntl
import os
import time
import zlib

NAME = " ".join(os.environ[f"ORCA_{part}"] for part in ("PIPELINE", "PARTITION", "RUN", "ATTEMPT"))
PIPELINE, KEY, *_ = NAME.split()


def record(what):
    os.write(
        os.open("events", os.O_WRONLY | os.O_APPEND | os.O_CREAT), f"{what} {NAME} {time.time()}\n".encode()
    )


try:
    fcntl.flock(os.open(f"locks/{PIPELINE}-{KEY}", os.O_CREAT), fcntl.LOCK_EX | fcntl.LOCK_NB)
except BlockingIOError:
    record("overlap")
record("start")
if not os.access("calm", os.F_OK):
    # Some are long, so that they would still be going when a careless replacement began.
    luck = zlib.crc32(NAME.encode()) % 100
    time.sleep(3 if luck < 6 else luck / (200 if PIPELINE == "slow" else 500))
record("end")
