"""All SQL, and the files kept beside it."""

from orca.store.store import Store, open_store

__all__ = ["Store", "open_store"]
