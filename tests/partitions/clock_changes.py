"""Awkward clock changes, for properties to start from."""

from datetime import datetime
from zoneinfo import ZoneInfo

from hypothesis import strategies as st

from orca.partitions import parse_time

CHANGES = [
    ("UTC", "2024-12-31"),
    ("America/New_York", "2024-03-10"),
    ("America/New_York", "2024-11-03"),
    ("America/New_York", "1969-10-26"),
    ("America/Santiago", "2024-09-08"),  # no midnight
    ("America/Santiago", "2024-04-07"),  # back from midnight to 23:00
    ("America/Havana", "2024-11-03"),  # two midnights
    ("America/St_Johns", "2009-11-01"),  # back from 00:01 to 23:01
    ("America/St_Johns", "2009-03-08"),
    ("Australia/Lord_Howe", "2024-04-07"),  # by half an hour
    ("Australia/Lord_Howe", "2024-10-06"),
    ("Asia/Kathmandu", "2024-03-01"),  # at +05:45
    ("Pacific/Apia", "2011-12-30"),  # a day skipped
    ("Antarctica/Troll", "2024-10-27"),  # by two hours
]
changes = st.sampled_from([(zone, int(parse_time(day))) for zone, day in CHANGES])


def shown(zone, instant):
    return datetime.fromtimestamp(instant, ZoneInfo(zone)).replace(tzinfo=None, fold=0)
