import pytest

from orca.errors import UsageError
from orca.project import Dataset
from orca.sources import tables
from orca.sources.interface import Request


@pytest.mark.parametrize(
    ("partition", "keys"),
    [
        ({"Year": "2024", "Month": "03", "Day": "9", "Hour": "0"}, "2024-03-09T00"),
        ({"year": 2024, "day": 9}, "2024-01..2024-12"),
        ({"month": "2024-03", "date": "2024-03-09"}, "2024-03-09"),
        ({"at": "2024-03-09T23:30:00-05:00"}, "2024-03-10T04"),
        ({"day": "2024-02-30"}, None),
        ({"day": None}, None),
    ],
)
def test_the_finest_time_column_gives_the_keys(partition, keys):
    assert tables.time_keys(partition) == keys


@pytest.mark.parametrize(
    ("keyed", "keys", "covering"),
    [
        (False, ["2024-03-02", "2024-03-01"], "2024-03-01..2024-03-02"),
        (False, ["2024-03-02", None], "@all"),
        (False, ["2024-03-02", "soon"], "@all"),
        (True, ["owner/repo", "a b"], "@all"),
    ],
)
def test_a_notice_covers_every_key(keyed, keys, covering):
    (notice,) = tables.notices(Request(Dataset("events"), ".", None, 0, "store", keyed), "changed", keys)
    assert notice.keys == covering
    assert notice.text == ("changed, for the keys a b,owner/repo" if keyed else "changed")


def test_an_error_shows_no_credentials():
    with pytest.raises(UsageError) as raised, tables.reading("the table", "delta"):
        raise OSError("refused:\n  https://me:p@ss@lake.example/t?sig=abc")
    assert str(raised.value) == "can't read the table: refused: https://lake.example/t"
