"""Counts what a chaos run lost and doubled."""

from collections import Counter, defaultdict
from typing import NamedTuple

READERS = {"landing": ("fast", "slow"), "raw": ("fast", "slow"), "fast": ("join",), "slow": ("join",)}


class Event(NamedTuple):
    what: str
    pipeline: str
    key: str
    run: str
    attempt: str
    at: float


def tally(lines, keys, outside, done, successes):
    """Returns what was lost, what was doubled, and other figures.

    `lines` are the steps' own records, and `outside` has the key and time of each outside commit. The
    store gives the `done` keys, and the `successes` it recorded, each as a value that mustn't repeat.
    """
    events = [Event(*parts[:-1], float(parts[-1])) for parts in map(str.split, lines)]
    starts = {event[1:5]: event for event in events if event.what == "start"}
    ends = [event for event in events if event.what == "end"]
    last_begun = defaultdict(float)  # of steps that ran to their end
    for end in ends:
        last_begun[end.pipeline, end.key] = max(last_begun[end.pipeline, end.key], starts[end[1:5]].at)
    snapshots = [(end.pipeline, end.key, end.at) for end in ends if end.pipeline in READERS]
    snapshots += [("landing", key, at) for key, at in outside]
    wanted = {(start.pipeline, start.key, start.run) for start in starts.values()}
    fill_runs = Counter(key for pipeline, key, _ in wanted if pipeline == "raw")
    lost = {
        "partitions not done": [key for key in keys if key not in done or not last_begun["raw", key]],
        "snapshots not answered": [
            (dataset, key, reader)
            for dataset, key, at in snapshots
            for reader in READERS[dataset]
            if last_begun[reader, key] <= at
        ],
    }
    doubled = {
        "partitions in two fill runs": [key for key, runs in fill_runs.items() if runs > 1],
        "steps beside themselves": [event for event in events if event.what == "overlap"],
        "successes recorded twice": [what for what, times in Counter(successes).items() if times > 1],
    }
    started = sum(event.what == "start" for event in events)
    figures = {"snapshots": len(snapshots), "steps": started, "steps repeated": started - len(wanted)}
    return lost, doubled, figures
