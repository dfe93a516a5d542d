"""The systemd unit: systemd's own check of it, and its commands run the way systemd would."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.docs.pages import ROOT
from tests.project_dir import wait_for

pytestmark = [pytest.mark.stores("sqlite"), pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]

UNIT = (ROOT / "deploy/orca.service").read_text()
CONFIG = """
    [pipelines.slow]
    partitions = "daily"
    start = 2024-01-01
    fills = "all"
    run = "touch started; until [ -e go ]; do sleep 0.02; done"
"""


def argv(setting):
    return shlex.split(re.search(f"^{setting}=-?(.*)", UNIT, re.MULTILINE)[1].replace("$$", "$"))


def start(project):
    project.write(CONFIG)
    project.orca(*argv("ExecStartPre")[1:])
    project.write("a mistake, which doesn't keep the service down")
    service = project.spawn(*argv("ExecStart")[1:])
    wait_for((project.path / "started").exists)
    return service


def exec_stop(service, wait):
    command = [word.replace("timeout 10m", f"timeout {wait}") for word in argv("ExecStop")]
    return subprocess.Popen(command, env=os.environ | {"MAINPID": str(service.pid)})


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_systemd_finds_nothing_wrong_with_it(tmp_path):
    unit = tmp_path / "orca.service"
    unit.write_text(UNIT.replace("/opt/orca/bin", sysconfig.get_path("scripts")))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "orca.service" not in done.stderr


def test_stopping_lets_a_step_end_and_starts_no_other(project):
    service = start(project)
    stopping = exec_stop(service, "60s")
    service.wait_for_output("waiting for steps to end")
    assert stopping.poll() is None
    (project.path / "go").touch()
    assert (service.wait(), stopping.wait()) == (0, 0)
    assert [run["status"] for run in project.runs()] == ["succeeded"]


def test_after_the_wait_systemd_s_own_signal_queues_the_run_again(project):
    service = start(project)
    exec_stop(service, "0.1s").wait()
    service.wait_for_output("waiting for steps to end")
    assert service.stop() == 0
    assert [run["status"] for run in project.runs()] == ["queued"]
