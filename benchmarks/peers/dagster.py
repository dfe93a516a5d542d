"""Dagster, with its queue and its automation sensor set to look every second."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import psutil

from benchmarks.harness import layers, seconds, wait_for
from benchmarks.peers import PARTITIONS, Peer, answers, call
from tests.postgres_server import free_port

_INSTANCE = """
telemetry:
  enabled: false
run_queue:
  max_concurrent_runs: 2
  dequeue_interval_seconds: 1
  dequeue_use_threads: true
"""
_SMALL = f"""
import dagster, datetime
def asset(name, **options):
    return dagster.asset(name=name, **options)(lambda: step(name))
since = datetime.datetime(2024, 1, 1)
days = dagster.DailyPartitionsDefinition(since, end_date=since + datetime.timedelta({PARTITIONS}))
b = asset("b", deps=["a"], automation_condition=dagster.AutomationCondition.eager())
eager = dagster.AutomationConditionSensorDefinition(
    "eager", target=[b], minimum_interval_seconds=1, default_status=dagster.DefaultSensorStatus.RUNNING
)
defs = dagster.Definitions(
    [asset("fill", partitions_def=days), asset("a"), b], sensors=[eager], executor=dagster.in_process_executor
)
"""
_LARGE = f"""
import dagster
days = dagster.DailyPartitionsDefinition("2015-01-01")
defs = dagster.Definitions([
    dagster.asset(name=name, deps=reads, partitions_def=days)(lambda: None)
    for name, reads in {list(layers(1000))}
])
"""


class Dagster(Peer):
    command = "dagster"
    requirements = ("dagster", "dagster-webserver")

    def check_command(self) -> tuple[str, ...]:
        (self.here.path / "large.py").write_text(_LARGE)
        return "dagster", "definitions", "validate", "-f", "large.py"

    @contextmanager
    def services(self) -> Iterator[list[psutil.Process]]:
        here, code, self._port = self.here, free_port(), free_port()
        here.env |= {"DAGSTER_HOME": str(here.path), "DAGSTER_DISABLE_TELEMETRY": "1"}
        (here.path / "dagster.yaml").write_text(_INSTANCE)
        (here.path / "small.py").write_text(self.step + _SMALL)
        location = f"{{host: 127.0.0.1, port: {code}, location_name: small}}"
        (here.path / "workspace.yaml").write_text(f"load_from:\n- grpc_server: {location}\n")
        here.run("dagster", "instance", "migrate")
        with ExitStack() as stack:

            def start(command: str) -> psutil.Process:
                return stack.enter_context(here.service(*command.split()))

            roots = [start(f"dagster api grpc -f small.py -h 127.0.0.1 -p {code}")]
            wait_for(lambda: "Started Dagster code server" in (here.path / "services.log").read_text())
            roots += [start("dagster-daemon run"), start(f"dagster-webserver -h 127.0.0.1 -p {self._port}")]
            wait_for(lambda: answers(self._port, "/server_info"), every=1)
            yield roots

    def _launch(self, mutation: str) -> None:
        answer = call(self._port, "/graphql", {"query": f"mutation {{ {mutation} {{ __typename }} }}"})
        if "Success" not in answer:
            raise RuntimeError(answer)

    def start_upstream(self) -> None:
        job = 'repositoryLocationName: "small", repositoryName: "__repository__", jobName: "__ASSET_JOB"'
        self._launch(
            f'launchRun(executionParams: {{selector: {{{job}, assetSelection: [{{path: ["a"]}}]}}}})'
        )

    def fill(self) -> float:
        def ended() -> int:
            return self.count("history/runs.db", "runs WHERE status = 'SUCCESS' AND partition IS NOT NULL")

        def work() -> None:
            everything = '{assetSelection: [{path: ["fill"]}], allPartitions: true}'
            self._launch(f"launchPartitionBackfill(backfillParams: {everything})")
            wait_for(lambda: ended() >= PARTITIONS, every=0.5)

        return seconds(work)
