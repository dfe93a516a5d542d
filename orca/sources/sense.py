"""What a `sense` command prints: a line for each snapshot."""

from dataclasses import dataclass

from orca.errors import UsageError
from orca.partitions import parse_keyed
from orca.partitions.times import quoted
from orca.state.records import check_snapshot_id

_FORMAT = "DATASET SNAPSHOT [orca|other] [KEYS|-]"


@dataclass
class Sensed:
    dataset: str
    snapshot: str
    by_orca: bool = False
    partitions: str = ""  # keys and ranges, joined by commas; empty if the line names none


def parse_sense(text: str) -> list[Sensed]:
    found = []
    for number, line in enumerate(text.removeprefix("\ufeff").split("\n"), 1):
        if line := line.strip():
            try:
                found.append(_parse_line(line))
            except UsageError as error:
                raise UsageError(f"line {number} of the sense output, {quoted(line)}: {error}") from None
    return found


def _first_word(text: str) -> tuple[str, str]:
    word, rest, *_ = *text.split(maxsplit=1), "", ""
    return word, rest


def _parse_line(line: str) -> Sensed:
    dataset, rest = _first_word(line)
    snapshot, rest = _first_word(rest)
    if not snapshot:
        raise UsageError(f"it has no snapshot ID; print {_FORMAT}")
    writer, after_writer = _first_word(rest)
    names_writer = writer.lower() in ("orca", "other")
    keys = _keys(after_writer if names_writer else rest)
    # Without this rule a misspelt writer would pass for the first word of a key.
    if not names_writer and " " in keys:
        raise UsageError(f"{quoted(writer)} is neither orca nor other; print {_FORMAT}")
    return Sensed(dataset, check_snapshot_id(snapshot), writer.lower() == "orca", keys)


def _keys(text: str) -> str:
    """Whether they must be times depends on the pipeline that reads them, so any key passes here."""
    if text in ("", "-"):
        return ""
    return ",".join(parse_keyed(text))
