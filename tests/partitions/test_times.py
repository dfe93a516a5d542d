import pytest
from hypothesis import given
from hypothesis import strategies as st

from orca.errors import UsageError
from orca.partitions import duration_text, eta_text, minute_text, parse_duration, parse_time, time_text


@given(st.integers(0, 1000), st.sampled_from([1, 60, 3600, 86400]), st.booleans())
def test_a_duration_reads_back(count, unit, days):
    assert parse_duration(duration_text(count * unit, days)) == count * unit


def test_a_duration_is_written_in_its_largest_exact_unit():
    assert [duration_text(s) for s in (0, 45, 5400, 7200, 86400)] == ["0", "45s", "90m", "2h", "1d"]
    assert duration_text(86400, days=False) == "24h"


@pytest.mark.parametrize("text", ["", "5", "1.5h", "-1h", "1h30m", "2w", "36501d", "9" * 5000 + "s"])
def test_a_bad_duration_is_refused(text):
    with pytest.raises(UsageError, match="duration; write"):
        parse_duration(text)


def test_an_eta_has_at_most_two_units():
    seconds = (None, 45, 750, 3600, 12000, 353000)
    assert [eta_text(s) for s in seconds] == ["", "45s", "12m", "1h", "3h 20m", "4d 2h"]


@pytest.mark.parametrize(
    "text", ["2024-03-10", "2024-03-10 00:00", "2024-03-10t00:00:00.9z", "2024-03-09T19:00:00-05:00"]
)
def test_a_time_is_utc_unless_it_has_an_offset(text):
    assert time_text(parse_time(text)) == "2024-03-10T00:00:00Z"
    assert minute_text(parse_time(text)) == "2024-03-10 00:00 UTC"


@pytest.mark.parametrize(("text", "message"), [("noon", "not a time"), ("0001-01-01", "1900 to 2999")])
def test_a_bad_time_is_refused(text, message):
    with pytest.raises(UsageError, match=message):
        parse_time(text)
