"""Airflow, with the local executor and a scheduler that rests for a tenth of a second."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta

import psutil

from benchmarks.harness import layers, seconds, wait_for
from benchmarks.peers import PARTITIONS, Peer, answers, call
from tests.postgres_server import free_port

_DAG = """
import datetime
from airflow.sdk import DAG, Asset, task
def pipeline(name, schedule, **options):
    with DAG(name, schedule=schedule, start_date=datetime.datetime(2015, 1, 1), **options):
        task(step, outlets=[Asset(name)] * (name != "fill"))(name)
"""
_SMALL = """
pipeline("fill", "@daily", end_date=datetime.datetime(2024, 12, 31), max_active_runs=2)
pipeline("a", None)
pipeline("b", [Asset("a")])
"""
_LARGE = f"""
for name, reads in {list(layers(1000))}:
    pipeline(name, list(map(Asset, reads)) or "@daily")
"""
_SCHEDULER = ("airflow", "scheduler", "--skip-serve-logs")


class Airflow(Peer):
    command = "airflow"
    requirements = ("apache-airflow",)

    def _write(self, dags: str) -> None:
        (self.here.path / "dags").mkdir(exist_ok=True)
        (self.here.path / "dags" / "all.py").write_text(self.step + _DAG + dags)

    def check_command(self) -> tuple[str, ...]:
        self._write(_LARGE)
        return "airflow", "dags", "reserialize"

    @contextmanager
    def services(self) -> Iterator[list[psutil.Process]]:
        here, self._port = self.here, free_port()
        here.env |= {
            "AIRFLOW_HOME": str(here.path),
            "AIRFLOW__API__BASE_URL": f"http://127.0.0.1:{self._port}",
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{self._port}/execution/",
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW__CORE__PARALLELISM": "2",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "true",
            "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.1",
        }
        self._write(_SMALL)
        here.run("airflow", "db", "migrate")
        here.run("airflow", "dags", "reserialize")
        with (
            here.service("airflow", "api-server", "--host", "127.0.0.1", "--port", str(self._port)) as api,
            here.service("airflow", "dag-processor") as processor,
            ExitStack() as self._scheduling,
        ):
            scheduler = self._scheduling.enter_context(here.service(*_SCHEDULER))
            wait_for(lambda: answers(self._port, "/api/v2/version"), every=1)
            yield [api, processor, scheduler]

    def start_upstream(self) -> None:
        call(self._port, "/api/v2/dags/a/dagRuns", {"logical_date": None})

    def fill(self) -> float:
        """Timed from a scheduler's start: on SQLite, a backfill made beside a live one can crash it."""
        self._scheduling.close()
        first = datetime(2024, 1, 1, tzinfo=UTC)
        days = {"from_date": first.isoformat(), "to_date": (first + timedelta(PARTITIONS - 1)).isoformat()}
        call(self._port, "/api/v2/backfills", {"dag_id": "fill", "max_active_runs": 2, **days})
        ended = "dag_run WHERE run_type = 'backfill' AND state = 'success'"
        with self.here.service(*_SCHEDULER):
            return seconds(lambda: wait_for(lambda: self.count("airflow.db", ended) >= PARTITIONS, every=0.5))
