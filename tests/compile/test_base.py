import os
import subprocess

import pytest

from orca.compile import compile_file
from orca.compile.base import read_base
from orca.errors import UsageError

ONE = '[pipelines.a]\nrun = """\necho one\necho two"""\n'


def git(folder, *words):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *who, *words], cwd=folder, check=True, capture_output=True)


def commit(config, data):
    config.write_bytes(data)
    git(config.parent, "add", ".")
    git(config.parent, "commit", "-m", "change")
    config.write_text(ONE)


@pytest.fixture
def config(tmp_path, monkeypatch):
    """It is in a subfolder, and the repository's one commit doesn't have it."""
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "repository" / "data jobs" / "orca.toml"
    path.parent.mkdir(parents=True)
    path.write_text(ONE)
    git(path.parents[1], "init", "-b", "main")
    git(path.parent, "commit", "--allow-empty", "-m", "first")
    return path


def test_a_ref_with_a_bom_and_crlf_is_the_same_project(config, tmp_path):
    commit(config, ONE.replace("\n", "\r\n").encode("utf-8-sig"))
    (tmp_path / "main").mkdir()  # a folder that only shares the branch's name
    base = read_base("main", config)
    assert (base.project, base.found, len(base.commit)) == (compile_file(config).project, True, 40)


def test_a_ref_without_the_file_is_an_empty_project(config):
    base = read_base("main", config)
    assert (base.project.pipelines, base.found) == ({}, False)


def test_a_link_is_followed(config):
    config.unlink()
    config.symlink_to("real.toml")
    commit(config, ONE.encode())
    assert read_base("HEAD", config).project == compile_file(config).project


@pytest.mark.parametrize("name", ["old", "old/orca.toml"])
def test_a_file_elsewhere_is_no_change_of_folder(config, tmp_path, name):
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "orca.toml").write_text(ONE)
    base = read_base(name, config)
    assert (base.project, base.commit) == (compile_file(config).project, None)


@pytest.mark.parametrize(
    ("name", "said"),
    [("", "is empty"), ("--all", "can't begin with -"), ("^main", "can't begin"), ("x" * 5000, "git fetch")],
    ids=["empty", "option", "negation", "unknown"],
)
def test_a_name_that_is_neither_is_refused(config, name, said):
    with pytest.raises(UsageError, match=said):
        read_base(name, config)


def test_a_shallow_clone_is_told_to_fetch(config, tmp_path):
    commit(config, ONE.encode())
    git(tmp_path, "clone", "--depth=1", config.parents[1].as_uri(), "clone")
    with pytest.raises(UsageError, match="shallow"):
        read_base("HEAD~1", tmp_path / "clone" / "data jobs" / "orca.toml")


def test_no_repository_and_no_git(config, tmp_path, monkeypatch):
    with pytest.raises(UsageError, match="git says"):
        read_base("main", tmp_path / "orca.toml")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match="needs git"):
        read_base("main", config)


def test_a_base_that_does_not_compile_is_named(config):
    commit(config, (ONE + "retrys = 1\n").encode())
    with pytest.raises(UsageError, match=r"^main:orca.toml:5: .*\nthe base main doesn't compile"):
        read_base("main", config)
