import pytest
from hypothesis import given
from hypothesis import strategies as st

from orca.errors import UsageError
from orca.partitions import Grid, Kind, check_timezone, parse_time, time_text
from tests.partitions.clock_changes import changes, shown


@given(changes, st.sampled_from([kind for kind in Kind if kind.timed]))
def test_every_instant_is_inside_its_partition(change, kind):
    zone, near = change
    grid = Grid(kind, zone)
    for now in range(near - 86400, near + 2 * 86400, 900):
        assert grid.start_of(grid.at(now)) <= now < grid.end_of(grid.at(now))
        assert grid.start_of(grid.at(now - 0.5)) <= now - 0.5 < grid.end_of(grid.at(now - 0.5))


@given(changes, st.integers(-1, 1))
def test_a_day_starts_when_the_clock_first_reaches_it(change, offset):
    zone, near = change
    grid, day = Grid(Kind.DAILY, zone), near // 86400 + offset
    instants = range(near - 2 * 86400, near + 3 * 86400, 60)
    assert grid.start_of(day) == next(t for t in instants if str(shown(zone, t)) >= grid.key(day))


def test_a_day_without_a_midnight_starts_when_the_gap_ends():
    grid = Grid(Kind.DAILY, "America/Santiago")
    day = grid.index("2024-09-08")
    assert time_text(grid.start_of(day)) == "2024-09-08T04:00:00Z"
    assert time_text(grid.end_of(day)) == "2024-09-09T03:00:00Z"


def test_a_partition_has_ended_once_its_lag_has_passed():
    grid, now = Grid(Kind.DAILY, "Europe/Berlin"), parse_time("2024-03-10T02:00:00+01:00")
    assert grid.key(grid.last_ended(now, 7200)) == "2024-03-09"
    assert grid.key(grid.last_ended(now - 1, 7200)) == "2024-03-08"


@pytest.mark.parametrize(
    ("zone", "text"),
    [
        ("UTC", "2024-03-10T07:00:00Z"),
        ("America/New_York", "2024-03-10T03:00:00-04:00"),
        ("Europe/London", "2024-01-01T00:00:00+00:00"),
        ("Asia/Kolkata", "2024-03-10T00:00:00+05:30"),
        ("Africa/Monrovia", "1971-01-01T00:44:30Z"),
    ],
)
def test_local_text_is_rfc_3339_at_the_zones_offset(zone, text):
    assert Grid(Kind.DAILY, zone).local_text(parse_time(text)) == text


def test_a_zone_gets_its_proper_letter_case():
    assert check_timezone("america/new_york") == "America/New_York"
    assert check_timezone("utc") == "UTC"


@pytest.mark.parametrize(
    ("name", "fix"),
    [
        ("Europe/Berln", "did you mean 'Europe/Berlin'"),
        ("Los Angeles", "did you mean 'America/Los_Angeles'"),
        ("GMT+2", "use an IANA name"),
        ("", "use an IANA name"),
    ],
)
def test_an_unknown_zone_is_refused_with_the_nearest(name, fix):
    with pytest.raises(UsageError, match=fix):
        check_timezone(name)
