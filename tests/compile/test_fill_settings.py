import pytest

from orca.compile import fill_settings as fill


@pytest.mark.parametrize(
    ("parse", "good", "bad"),
    [
        (fill.parse_fills, {" ALL": "all", "since_registration": "since_registration"}, ["", "some"]),
        (fill.parse_fill_order, {"Newest": "newest", "oldest": "oldest"}, ["latest"]),
        (fill.parse_fill_max_runs, {"1": 1, " 12 ": 12}, ["0", "-1", "1.5", "1_0", "10001", ""]),
        (fill.parse_fill_budget, {"0": 0, "5.25": 5.25, "100000": 1e5}, ["-1", "nan", "1e999", "100000.01"]),
        (fill.parse_fill_window, {"22..6": (22, 6), "0..24": (0, 24)}, ["6..6", "24..6", "0..25", "22-6"]),
        (fill.parse_fill_lag, {"0": 0, "90m": 5400, "31d": fill.MAX_LAG_SECONDS}, ["2678401s", "1.5h", "5"]),
    ],
)
def test_values_are_read_or_refused(parse, good, bad):
    assert {text: parse(text) for text in good} == good
    for text in bad:
        with pytest.raises(ValueError, match="; write "):
            parse(text)


def test_a_lag_is_shown_in_its_largest_whole_unit_up_to_hours():
    assert [fill.lag_text(seconds) for seconds in (0, 45, 5400, 86400)] == ["0", "45s", "90m", "24h"]


def test_only_time_partitions_with_a_start_and_no_sensor_fill():
    assert fill.fill_refusal("daily", "2024-01-01", False, "a") == ""
    assert "keyed" in fill.fill_refusal("keyed", "", False, "a")
    assert "is a sensor" in fill.fill_refusal("daily", "2024-01-01", True, "a")
    assert "no time partitions" in fill.fill_refusal("", "", False, "a")
    assert "no start" in fill.fill_refusal("daily", "", False, "a")
