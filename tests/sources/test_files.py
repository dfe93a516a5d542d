import os
import time

import pytest

from orca.errors import UsageError
from orca.project import Dataset
from orca.sources import files
from orca.sources.interface import Request

HOUR = 3600


class Folder:
    def __init__(self, root, pattern="in/{partition}/*.csv", settle=0, keyed=False):
        self.root, self.keyed, self.cursor = root, keyed, None
        self.dataset = Dataset("landing", files=pattern, settle=settle)
        self.poll()

    def write(self, name, text="x"):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def poll(self, now=0):
        self.last = files.poll(Request(self.dataset, str(self.root), self.cursor, now, "store", self.keyed))
        self.cursor = self.last.cursor
        return [found.keys for found in self.last.found]


@pytest.mark.parametrize(
    ("pattern", "names", "keyed", "keys"),
    [
        (
            "in/{partition}/*.csv",
            "in/2024-03-01/a.csv in/2024-03-01/b.csv in/2024-03-02/a.txt",
            False,
            ["2024-03-01"],
        ),
        (
            "{partition}/*",
            "2024-03/a 2024-03-01T07/a 2024-W05/a",
            False,
            ["2024-03", "2024-03-01T07", "2024-W05"],
        ),
        ("{partition}/*", "2024-02-30/a latest/a 2024-03-01/.a.tmp", False, []),
        ("e_{partition}_[0-9]*.csv", "e_2024-03-01_1.csv e_2024-03-02_x.csv", False, ["2024-03-01"]),
        ("*{partition}*", "a2024-03-01T07b 12024-03-02", False, ["2024-03-01T07"]),
        (
            "dt={partition}/**/*.gz",
            "dt=2024-03/a/b/c.gz dt=2024-04/c.gz dt=2024-05/.t/c.gz",
            False,
            ["2024-03", "2024-04"],
        ),
        ("{partition}/{partition}.csv", "2024-03/2024-03.csv 2024-04/2024-05.csv", False, ["2024-03"]),
        ("in/{partition}", "in/2024-03/deep/a", False, ["2024-03"]),
        ("{partition}/*", "acme/a $(x)/a a,b/a .tmp/a @all/a", True, ["$(x)", "acme"]),
        ("in/*.csv", "in/a.csv in/b.csv", False, [None]),
    ],
)
def test_patterns(tmp_path, pattern, names, keyed, keys):
    folder = Folder(tmp_path, pattern, keyed=keyed)
    for name in names.split():
        folder.write(name)
    assert folder.poll() == keys
    assert folder.poll() == []


def test_the_first_poll_tells_of_all_there_is_settled_or_not(tmp_path):
    folder = Folder(tmp_path, settle=HOUR)
    folder.write("in/2024-03-01/a.csv")
    folder.write("in/2024-03-02/a.csv")
    folder.cursor = None
    assert folder.poll() == ["2024-03-01,2024-03-02"]
    cursor = folder.cursor
    assert (folder.poll(2 * HOUR), folder.cursor) == ([], cursor)


def test_a_change_begins_the_wait_again_however_old_its_mtime(tmp_path):
    folder = Folder(tmp_path, settle=HOUR)
    folder.write("in/2024-03-01/a.csv")
    assert folder.poll(0) == []
    folder.write("in/2024-03-01/a.csv", "more")
    os.utime(tmp_path / "in/2024-03-01/a.csv", (1, 1))
    assert folder.poll(HOUR) == []
    assert (folder.poll(2 * HOUR - 1), folder.last.again_in) == ([], 1)
    assert (folder.poll(2 * HOUR), folder.last.again_in) == (["2024-03-01"], None)


def test_files_untouched_for_long_enough_count_at_once(tmp_path, monkeypatch):
    folder = Folder(tmp_path, settle=HOUR)
    folder.write("in/2024-03-01/a.csv")
    later = time.time() + HOUR + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert folder.poll() == ["2024-03-01"]
    assert folder.last.found[0].at == (tmp_path / "in/2024-03-01/a.csv").stat().st_mtime


def test_a_folder_that_vanishes_and_returns_is_no_change(tmp_path):
    folder = Folder(tmp_path)
    folder.write("in/2024-03-01/a.csv")
    folder.poll()
    (tmp_path / "in").rename(tmp_path / "away")
    assert folder.poll() == []
    (tmp_path / "away").rename(tmp_path / "in")
    assert folder.poll() == []


def test_removing_a_file_is_a_new_snapshot_dated_by_its_folder(tmp_path):
    folder, found = Folder(tmp_path), []
    folder.write("in/2024-03-01/a.csv")
    os.utime(tmp_path / "in/2024-03-01/a.csv", (1, 1))
    for change in (
        lambda: None,
        lambda: folder.write("in/2024-03-01/b.csv"),
        (tmp_path / "in/2024-03-01/b.csv").unlink,
    ):
        change()
        folder.poll()
        found += folder.last.found
    assert len({each.snapshot for each in found}) == 3
    assert found[2].at == (tmp_path / "in/2024-03-01").stat().st_mtime


def test_a_folder_that_cannot_be_read_is_an_error(tmp_path):
    (tmp_path / "in").symlink_to("in")
    with pytest.raises(UsageError, match=r"can't read .*/in: "):
        Folder(tmp_path)
