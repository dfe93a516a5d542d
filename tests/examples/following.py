"""Copies an example, and runs the commands in its README."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

from tests.project_dir import ProjectDir

EXAMPLES = Path(__file__).parents[2] / "examples"


def copy_of(name, tmp_path, store_url):
    shutil.copytree(EXAMPLES / name, tmp_path / name, ignore=shutil.ignore_patterns("out", ".orca"))
    project = ProjectDir(tmp_path / name, store_url)
    del project.env["ORCA_NOW"]
    project.env["PATH"] = sysconfig.get_path("scripts") + os.pathsep + project.env["PATH"]
    return project


def bash(project, *args):
    return subprocess.run(["bash", *args], cwd=project.path, env=project.env, capture_output=True, text=True)


def commands_under(project, heading):
    readme = (project.path / "README.md").read_text()
    return re.search(f"## {heading}\n.*?```sh\n(.*?)```", readme, re.DOTALL)[1]


def follow_readme(project, heading):
    """Runs the commands under a heading, and returns the runs that they made."""
    done = bash(project, "-e", "-c", commands_under(project, heading))
    assert done.returncode == 0, done.stdout + done.stderr
    return [(run["pipeline"], run["trigger"], run["status"], *run["partitions"]) for run in project.runs()]


def outputs(project):
    """Each file's content, and its time, which shows one that was written again unchanged."""
    out = project.path / "out"
    files = (path for path in out.rglob("*") if path.is_file())
    return {str(path.relative_to(out)): (path.read_bytes(), path.stat().st_mtime_ns) for path in files}
