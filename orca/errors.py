"""Failures that reach a person as a message, never as a traceback."""


class UsageError(ValueError):
    """A mistake in a file, a key or an argument. The text gives the cause and the fix."""


class NotFoundError(UsageError):
    """No pipeline, dataset, run or rebuild has that name or ID."""


class StoreError(Exception):
    """The store can't be used just now: out of reach, locked or out of disk."""
