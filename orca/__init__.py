"""orca keeps partitioned data complete. `orca.fill` and `orca.sensors` are its public modules."""

from __future__ import annotations

TYPE_CHECKING = False  # importing `typing` would slow every command and every Python step
if TYPE_CHECKING:
    from orca.store import Store


def open_store(url: str) -> Store:
    """The store at `url`, created if there is none. Close it, or use it in a `with` block."""
    from orca import store

    return store.open_store(url)
