"""Moving keys from one kind of partition to another, by overlap."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from orca.partitions.grid import WHOLE, Grid
from orca.partitions.keys import Kind, first_day, holding_day
from orca.partitions.keyset import EMPTY, KeySet


def convert(keys: KeySet, source: Grid, target: Grid) -> KeySet:
    """The partitions of `target` that overlap `keys`.

    Days, weeks and months meet by calendar date, whatever their zones. Hours meet them by instant.
    """
    if not keys or source.kind == target.kind:
        return keys
    if target.kind == Kind.NONE:
        return KeySet.one(WHOLE)
    if not (source.timed and target.timed):
        return EMPTY
    if Kind.HOURLY in (source.kind, target.kind):
        return KeySet.of_spans(_overlaps(keys, source.start_of, target.at, target.start_of))
    return KeySet.of_spans(
        _overlaps(
            keys,
            partial(first_day, source.kind),
            partial(holding_day, target.kind),
            partial(first_day, target.kind),
        )
    )


def _overlaps(
    keys: KeySet,
    source_start: Callable[[int], int],
    target_at: Callable[[int], int],
    target_start: Callable[[int], int],
) -> Iterator[tuple[int, int]]:
    """Spans of target partitions. The three functions share one measure: seconds, or days."""
    covered_until = None
    for start, stop in keys.spans():
        end = source_start(stop)
        if covered_until is not None and end <= covered_until:
            continue  # scattered hours mostly fall in a day that is already taken
        begin = source_start(start)
        if begin < end:
            after = target_at(end - 1) + 1
            covered_until = target_start(after)
            yield target_at(begin), after


def convert_all(parsed: Mapping[Kind, KeySet], target: Grid, timezone: str | None = None) -> KeySet:
    """What `parse_keys` gave, as partitions of `target`. The keys are in `timezone`, or else the target's."""
    found = EMPTY
    for kind, keys in parsed.items():
        found |= convert(keys, Grid(kind, timezone or target.timezone), target)
    return found
