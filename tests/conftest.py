from pathlib import Path

import pytest
from hypothesis import settings
from syrupy.extensions.amber import AmberSnapshotExtension

from orca import open_store

TESTS = Path(__file__).parent

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


class InSnapshotsFolder(AmberSnapshotExtension):
    @classmethod
    def dirname(cls, *, test_location):
        return str(TESTS / "snapshots" / Path(test_location.filepath).parent.relative_to(TESTS))


@pytest.fixture
def snapshot(snapshot):
    return snapshot.use_extension(InSnapshotsFolder)


@pytest.fixture
def store_url(tmp_path):
    return f"sqlite:{tmp_path / 'state.db'}"


@pytest.fixture
def store(store_url):
    with open_store(store_url) as store:
        yield store
