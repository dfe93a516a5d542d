import json

import pytest

from tests.plan.test_consequences import FETCH, RAISED, READERS

pytestmark = pytest.mark.usefixtures("raised")


@pytest.fixture
def raised(project):
    project.write(FETCH + READERS, "old/orca.toml")
    project.write(FETCH + RAISED + READERS)


def test_exit_statuses(project):
    project.orca("plan", "--base", "old", "--detailed-exitcode", "--max-partitions", 88, status=3)
    project.orca("plan", "--base", "orca.toml", "--detailed-exitcode")
    done = project.orca(
        "plan", "--base", "old", "--detailed-exitcode", "--max-partitions", 87, "--json", status=1
    )
    assert json.loads(done.stdout)["ledger"] == "base"
    assert done.stderr == "the plan fails: 88 partitions, over --max-partitions 87\n"
    done = project.orca("plan", "--base", "old", "--max-partitions", 87, "--markdown", status=1)
    assert "```mermaid" in done.stdout


def test_with_a_store_the_changes_are_the_bases_and_the_ledger_is_real(project):
    project.orca("register")
    project.orca("mark", "fetch", "2024-02", "--done")
    plan = project.json("plan", "--base", "old")
    assert (plan["ledger"], plan["settings"]) == ("store", [])
    assert [change["keys"] for change in plan["changes"]] == [[{"key": "version", "old": 1, "new": 2}]]
    assert plan["forecast"]["pipelines"][0]["partitions"] == 14


def test_bad_options_are_refused(project):
    for words in (["--max-cost", "nan"], ["--max-cost", "-1"], ["--markdown", "--json"]):
        done = project.orca("plan", *words, status=2)
        assert (done.stdout, words[0] in done.stderr) == ("", True)
