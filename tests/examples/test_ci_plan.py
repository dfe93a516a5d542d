"""The plan for a paid fill, as its README shows it. Nothing here registers or runs the project."""

import re
import tomllib

from tests.examples.following import EXAMPLES, bash, commands_under, copy_of


def shown_under(project, heading):
    section = (project.path / "README.md").read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    return re.findall("```text\n(.*?)```", section, re.DOTALL)


def test_raising_the_version_is_planned_without_a_store_and_a_gate_fails_it(tmp_path):
    project = copy_of("ci-plan", tmp_path, "")

    planned = bash(project, "-e", "-c", commands_under(project, "Raise the version"))
    assert (planned.returncode, planned.stderr) == (0, "")
    changes, forecast = shown_under(project, "Raise the version")
    assert changes in planned.stdout
    assert forecast in planned.stdout
    assert "4 runs will wait until the hold is lifted" in planned.stdout

    failed = bash(project, "-e", "-c", commands_under(project, "Fail it"))
    assert (failed.returncode, [failed.stderr]) == (1, shown_under(project, "Fail it"))
    assert "**1 gate tripped**" in (project.path / "out/comment.md").read_text()
    assert list(project.path.rglob(".orca")) == []


def test_it_names_no_image_to_launch():
    assert "ami" not in tomllib.loads((EXAMPLES / "ci-plan/orca.toml").read_text()).get("ec2", {})
