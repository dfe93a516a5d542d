import pytest


@pytest.fixture
def project(project):
    """As a reader has it: the default store and the real clock."""
    del project.env["ORCA_DATABASE_URL"], project.env["ORCA_NOW"]
    return project
