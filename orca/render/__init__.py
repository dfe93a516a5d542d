"""Lines of text from the JSON that `--json` prints, so that the two can't disagree."""


def printable(text: str) -> str:
    """`text` with whatever a terminal would obey, but for line ends, written as an escape."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)
