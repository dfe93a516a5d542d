"""The same work in other orchestrators, each in its own environment, on loopback, with telemetry off."""

from __future__ import annotations

import json
import sqlite3
import time
import urllib.request
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, suppress
from statistics import median

import psutil

from benchmarks.harness import Figure, Folder, idle_cpu, in_turns, megabytes, seconds, wait_for

PARTITIONS = 60
# What a peer's task calls: the process that orca's step is, then the time.
STEP = """
import subprocess, time
def step(name):
    subprocess.run(["/bin/true"], check=True)
    with open(STAMPS + name, "a") as file:
        print(time.time(), file=file)
"""


class Peer(ABC):
    command: str
    requirements: tuple[str, ...]

    def __init__(self, here: Folder) -> None:
        self.here = here
        self.step = f"STAMPS = {str(here.path / 'stamps-')!r}{STEP}"
        here.env["DO_NOT_TRACK"] = "1"

    @abstractmethod
    def check_command(self) -> tuple[str, ...]:
        """Writes 1,000 pipelines, and returns the command that checks them."""

    @abstractmethod
    def services(self) -> AbstractContextManager[list[psutil.Process]]:
        """All that it needs to run `fill`, and `a`, which wakes `b`."""

    @abstractmethod
    def fill(self) -> float:
        """The seconds that PARTITIONS runs take, two at a time."""

    @abstractmethod
    def start_upstream(self) -> None: ...

    def stamps(self, name: str) -> list[float]:
        file = self.here.path / f"stamps-{name}"
        return [float(line) for line in file.read_text().split()] if file.exists() else []

    def count(self, database: str, rows: str) -> int:
        with closing(sqlite3.connect(self.here.path / database, timeout=60)) as connection:
            return int(connection.execute(f"SELECT count(*) FROM {rows}").fetchone()[0])

    def figures(self) -> Iterator[Figure]:
        yield Figure("--help", *in_turns(self.here.timer(self.command, "--help")), "s")
        with self.services() as roots:
            yield Figure("idle CPU, 3 pipelines", idle_cpu(*roots), "%")
            yield Figure("idle memory, 3 pipelines", megabytes(*roots), "MB")
            for number in range(1, 5):
                time.sleep(3)
                self.start_upstream()
                wait_for(lambda number=number: len(self.stamps("b")) >= number)
            hops = [after - before for before, after in zip(self.stamps("a"), self.stamps("b"), strict=False)]
            yield Figure("upstream to downstream", 1000 * median(hops), "ms")
            yield Figure("fill", PARTITIONS / self.fill(), "runs/s")
        check = self.check_command()
        yield Figure(
            "check 1,000 pipelines", min(seconds(lambda: self.here.run(*check)) for _ in range(3)), "s"
        )


def call(port: int, path: str, body: object = None) -> str:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}{path}", data, {"content-type": "application/json"}
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
        return str(answer.read().decode())


def answers(port: int, path: str) -> bool:
    with suppress(OSError):
        return bool(call(port, path))
    return False
