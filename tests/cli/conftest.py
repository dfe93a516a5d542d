import pytest

from tests.project_dir import ProjectDir


@pytest.fixture
def project(tmp_path, store_url):
    folder = ProjectDir(tmp_path / "project", store_url)
    yield folder
    folder.close()
