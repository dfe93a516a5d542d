import sys

CONFIG = f"""
[defaults]
retries = 0

[pipelines.days]
partitions = "daily"
writes = ["raw"]
call = "jobs:find"

[pipelines.repos]
partitions = "keyed"
sensor = true
reads = ["raw"]
run = ["{sys.executable}", "jobs.py"]
"""
JOBS = """
from orca.step import Context

def find(context):
    if context.start.day == 1:
        context.snapshot(partitions=["$(x)", "[red]", "-rf"])
    elif context.start.day == 2:
        context.unchanged()
    else:
        raise LookupError("no [bold]rows")

if __name__ == "__main__":
    context = Context.from_env()
    print(context.partition, context.properties["orca.store"], file=open("seen", "a"))
"""


def test_a_python_step_feeds_a_keyed_sensor_and_fails_with_its_exception(project, store):
    project.write(CONFIG)
    project.write(JOBS, "jobs.py")
    project.orca("register")
    project.orca("start", "days", "2024-03-01..2024-03-03")
    assert "repos $(x),[red],-rf" in project.orca("run", "--until-idle", status=1).stdout
    assert sorted(project.lines("seen")) == [f"{key} {store.id}" for key in ("$(x)", "-rf", "[red]")]
    assert project.runs("days")[0]["error"] == "main for 2024-03-03: LookupError: no [bold]rows"
    assert 'jobs.py", line 9, in find' in project.orca("logs", 1).stdout
    assert project.json("backfill", "repos", "--dry-run", "--rerun", "@all")["run_count"] == 3
    assert "of repos -rf." in project.orca("start", "repos", "--", "-rf").stdout
    assert "repos will run a,b,c,d,e and 2 more." in project.orca("commit", "raw", "a,b,c,d,e,f,g").stdout


def test_plan_tells_how_to_run_a_keyed_pipeline(project):
    keyed = 'partitions = "keyed"\nrun = "true"\n'
    project.write(f'[pipelines.a]\n{keyed}keys = "touch asked"\n[pipelines.b]\n{keyed}')
    shown = project.orca("plan").stdout
    assert "`orca backfill a @all`" in shown
    assert "`orca start b KEYS`" in shown
    assert not (project.path / "asked").exists()
