"""What the same work costs with no orchestrator."""

from __future__ import annotations

import subprocess
from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness import Folder, seconds

CORE_IMPORTS = (
    "import apsw, click, croniter, networkx, pydantic, rich.console, tomlkit, tomllib\n"
    "class Model(pydantic.BaseModel): field: int\n"
)


def spawn_rate(count: int = 2000) -> float:
    """Runs of /bin/true a second, two at a time."""
    with ThreadPoolExecutor(2) as pool:
        return count / seconds(lambda: list(pool.map(subprocess.run, [["/bin/true"]] * count)))


def shell_start(here: Folder) -> float:
    return seconds(lambda: subprocess.run(["bash", "-c", "date"], env=here.env, stdout=subprocess.DEVNULL))


def imports_megabytes(here: Folder) -> float:
    report = "import psutil; print(psutil.Process().memory_info().rss / 1e6)"
    return float(here.run("python", "-c", CORE_IMPORTS + report))
