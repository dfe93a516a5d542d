from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orca.errors import UsageError
from orca.partitions import MAX_KEYS, WHOLE, Grid, KeySet, Kind, check_keyed, key_kind, parse_keys

FORMATS = {Kind.HOURLY: "%Y-%m-%dT%H", Kind.DAILY: "%Y-%m-%d", Kind.WEEKLY: "%G-W%V", Kind.MONTHLY: "%Y-%m"}
kinds = st.sampled_from(list(FORMATS))
DAYS = Grid(Kind.DAILY)


@pytest.mark.parametrize(
    ("key", "index"),
    [
        ("1970-01-01T00", 0),
        ("1969-12-31T23", -1),
        ("2024-03-10T07", 475015),
        ("1970-01-01", 0),
        ("2024-03-10", 19792),
        ("1970-W01", 0),
        ("1969-W52", -1),
        ("2024-W05", 2822),
        ("1969-12", -1),
        ("2024-03", 650),
    ],
)
def test_the_numbers_that_stores_keep_never_change(key, index):
    grid = Grid(key_kind(key))
    assert (grid.index(key), grid.key(index)) == (index, key)


@given(kinds, st.datetimes(datetime(1900, 1, 1), datetime(2999, 12, 28)))
def test_a_key_names_the_partition_that_holds_its_time(kind, moment):
    grid, key = Grid(kind), moment.strftime(FORMATS[kind])
    index = grid.at((moment.replace(microsecond=0) - datetime(1970, 1, 1)).total_seconds())
    assert (grid.key(index), grid.index(key), key_kind(key)) == (key, index, kind)


@given(kinds, st.sets(st.integers(-30, 30), min_size=1))
def test_described_keys_parse_again(kind, indexes):
    keys = KeySet.of(indexes)
    assert parse_keys(Grid(kind).describe(keys)) == {kind: keys}


def test_a_long_description_ends_with_a_count_of_keys():
    keys = parse_keys("2024-01-01..2024-01-31,2024-03-05,2024-04-01..2024-04-03")[Kind.DAILY]
    assert DAYS.describe(keys, most=1) == "2024-01-01..2024-01-31 and 4 more"
    assert DAYS.describe(keys, most=3) == DAYS.describe(keys)


def test_spaces_and_letter_case_are_forgiven():
    assert parse_keys(" 2024-w05 .. 2024-W06 ,\t2024-03-10t07\r\n") == parse_keys(
        "2024-W05..2024-W06,2024-03-10T07"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" ", "no keys were given"),
        ("2024-03,", "a comma with no key"),
        ("2024-03-10..2024-03-01", "backwards; write 2024-03-01..2024-03-10"),
        ("2024-03..2024-03-10", "mixes monthly and daily"),
        ("2024-03..", "give both its ends"),
        ("2024-01..2024-02..2024-03", "is not a range"),
        ("2023-02-29", "day must be from 01 to 28"),
        ("2024-13", "month must be from 01 to 12"),
        ("2024-W53", "week must be from 01 to 52"),
        ("2024-03-10T24", "hour must be from 00 to 23"),
        ("2024/03/10", "write 2024-03-10$"),
        ("2024-3-1", "write 2024-03-01$"),
        ("1899-12-31", "from 1900 to 2999"),
        ("3000-01", "from 1900 to 2999"),
        ("yesterday", "not a partition key"),
        ("1900-01-01T00..2999-01-01T00", "more than 1,000,000 keys"),
    ],
)
def test_a_bad_expression_gets_its_cause_and_fix(text, message):
    with pytest.raises(UsageError, match=message):
        parse_keys(text)


def test_the_limit_counts_every_part_of_an_expression():
    most = Grid(Kind.HOURLY).describe(KeySet.span(0, MAX_KEYS))
    assert len(parse_keys(most)[Kind.HOURLY]) == MAX_KEYS
    with pytest.raises(UsageError, match="more than"):
        parse_keys(f"{most},2024-03")


def test_a_grid_takes_only_its_own_kind():
    with pytest.raises(UsageError, match="is monthly, not daily"):
        DAYS.index("2024-03")


def test_a_pipeline_without_partitions_is_one_nameless_whole():
    grid = Grid(Kind.NONE)
    assert grid.at(1e9) == grid.last_ended(1e9) == grid.index("") == WHOLE
    assert grid.key(WHOLE) == grid.describe(KeySet.one(WHOLE)) == ""
    with pytest.raises(UsageError, match="no time partitions"):
        grid.index("2024-03")


@pytest.mark.parametrize("key", ["São Paulo", "../a b;$(c)", "é" * 128])
def test_a_keyed_key_is_any_printable_text(key):
    assert check_keyed(key) == key


@pytest.mark.parametrize(
    ("key", "message"),
    [("", "empty"), ("a,b", "comma"), ("a\nb", "printable"), ("\udcff", "printable"), ("é" * 129, "256")],
)
def test_bad_keyed_keys_are_refused(key, message):
    with pytest.raises(UsageError, match=message):
        check_keyed(key)
