import base64
import json
import os
import sys
import threading
from dataclasses import replace

import pytest
from werkzeug.wrappers import Response

from orca import open_store
from orca.placements import RefusedError
from orca.placements.ec2 import Ec2
from orca.placements.user_data import user_data
from orca.project import Ec2Settings, Pipeline, Project
from orca.state import Machine
from tests.placements.fake_ec2 import FakeEc2, Host, aws_error
from tests.project_dir import PATIENCE, ProjectDir, wait_for

AMI = "ami-12345678"
PIPELINE = Pipeline("p", (), placement="ec2", workers=2, worker_run="serve", env={"TOKEN": "hunter2"})
MACHINE = Machine("orca-s1-1-1", "p", "ec2", "", 0, 1)


@pytest.fixture
def aws(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("AWS_", "KUBERNETES_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
    fake = FakeEc2(tmp_path / "instances")
    for name, value in fake.env.items():
        monkeypatch.setenv(name, value)
    yield fake
    fake.close()


def provider(store_id="s1", **settings):
    return Ec2(Project(ec2=Ec2Settings(ami=AMI, **settings)), store_id)


def launches(role):
    return lambda call: call["Action"] == "RunInstances" and role in call.values()


def failing(matches, *error):
    return lambda call: aws_error(*error) if matches(call) else None


def test_a_launch_is_tagged_safe_and_within_the_limits(aws):
    client = aws.client()
    subnet = client.describe_subnets()["Subnets"][0]["SubnetId"]
    ec2 = provider(subnet=subnet, key_name="mine", tags={"team": "data", "orca:store": "other"})
    machine = replace(MACHINE, id="orca-" + "é" * 80)
    handles = ec2.launch(machine, PIPELINE)

    assert sorted(ec2.launch(machine, PIPELINE)) == sorted(handles) == sorted(aws.alive())
    head, workers = aws.launches
    assert [(c["InstanceType"], c["MinCount"], c["MaxCount"]) for c in aws.launches] == [
        ("c7g.large", "1", "1"),
        ("c7g.xlarge", "2", "2"),
    ]
    assert head["ClientToken"] != workers["ClientToken"]
    for call in aws.launches:
        script = base64.b64decode(call["UserData"]).decode()
        assert call["ClientToken"].isascii() and len(call["ClientToken"]) <= 64
        assert call["InstanceInitiatedShutdownBehavior"] == "terminate"
        assert call["MetadataOptions.HttpTokens"] == "required"
        assert (call["SubnetId"], call["KeyName"]) == (subnet, "mine")
        assert "hunter2" not in script and "TOKEN" not in script
    assert f"--head {aws.instances('head')[0].private_ip}\n" in script
    assert aws.tags(aws.instances("worker")[0]) == {
        "Name": f"{machine.id}-worker",
        "team": "data",
        "orca:store": "s1",
        "orca:machine": machine.id,
        "orca:role": "worker",
        "orca:pipeline": "p",
    }


def test_a_launch_is_repeated_word_for_word_while_its_tags_lag(aws):
    nothing = "<DescribeInstancesResponse><reservationSet/></DescribeInstancesResponse>"
    aws.before = lambda call: Response(nothing) if "Describe" in call["Action"] else None
    for _ in range(2):
        provider().launch(MACHINE, replace(PIPELINE, workers=0))
    first, second = aws.launches
    assert first == second


@pytest.mark.parametrize(
    ("code", "status", "is_final"),
    [
        ("InsufficientInstanceCapacity", 500, False),
        ("RequestLimitExceeded", 503, False),
        ("VcpuLimitExceeded", 400, False),
        ("IdempotentParameterMismatch", 400, False),
        ("InvalidAMIID.NotFound", 400, True),
        ("InvalidParameterValue", 400, True),
        ("UnauthorizedOperation", 403, True),
    ],
)
def test_only_what_time_cannot_mend_is_a_refusal(aws, code, status, is_final):
    aws.before = failing(launches("head"), code, "because", status)
    with pytest.raises(Exception, match=f"AWS answered {code}: because") as raised:
        provider().launch(MACHINE, PIPELINE)
    assert isinstance(raised.value, RefusedError) == is_final


def test_not_found_is_not_gone(aws):
    ec2 = provider()
    handles = ec2.launch(MACHINE, PIPELINE)
    assert not ec2.terminate(MACHINE.id, (*handles, "i-0123456789abcdef0"))
    assert aws.alive() == []
    assert ec2.terminate(MACHINE.id, handles)
    assert ec2.survey()[MACHINE.id].over


@pytest.mark.parametrize("role", ["head", "worker"])
def test_a_lost_instance_breaks_the_machine(aws, role):
    ec2 = provider()
    ec2.launch(MACHINE, PIPELINE)
    assert not ec2.survey()[MACHINE.id].broken
    aws.terminate(lost := aws.instances(role)[0])
    sighting = ec2.survey()[MACHINE.id]
    assert sighting.broken.startswith(f"its {role} {lost.id} is terminated") and not sighting.over


def test_what_is_missing_or_too_long_is_refused_plainly(aws, monkeypatch):
    with pytest.raises(RefusedError, match="EC2 takes 16,384"):
        provider(setup="é" * 8200).launch(MACHINE, PIPELINE)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(RefusedError, match="no AWS credentials"):
        provider().survey()
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(RefusedError, match=r"pip install 'orca-pipelines\[ec2\]'"):
        provider().survey()
    assert aws.launches == []


@pytest.mark.parametrize("setup", ["false\necho went on", "trap - EXIT; exit 0", "if 'unclosed", "hang"])
def test_an_instance_ends_itself_if_setup_fails_or_hangs(tmp_path, setup):
    hangs = setup == "hang"
    settings = Ec2Settings(setup="kill -STOP $BASHPID" if hangs else setup, folder=".")
    host = Host(tmp_path, user_data(settings, "m", 0), {}, sleep='[ "$1" = 900 ]' if hangs else None)
    try:
        wait_for(lambda: host.has_shut_down)
        assert "went on" not in host.console
        assert ("setup took too long" in host.console) == hangs
    finally:
        host.power_off()


def test_user_data_keeps_values_as_text(tmp_path):
    odd = "-it's $(echo a) {b} `c`"
    (tmp_path / odd).mkdir()
    setup = """exec() { printf '%s\\n' "${PWD##*/}" "$ORCA_WORKERS" "$@"; }"""
    host = Host(tmp_path, user_data(Ec2Settings(setup=setup, folder=odd), odd, 3, odd), {})
    try:
        wait_for(lambda: host.has_shut_down)
        assert host.console.splitlines()[:-1] == [odd, "3", "orca", "machine", odd, "--head", odd]
    finally:
        host.power_off()


class Cloud(ProjectDir):
    """A project whose steps leave marks in a folder that every instance shares."""

    def __init__(self, path, url, aws):
        super().__init__(path / "project", url)
        self.aws, self.url, self.marks = aws, url, path / "marks"
        self.marks.mkdir()
        self.env["ORCA_LEASE_SECONDS"] = "3"

    def configure(self, pipeline="", step="true", ec2="", setup="", boots=True):
        setup = f"export ORCA_DATABASE_URL='{self.url}' ORCA_LEASE_SECONDS=3 FROM_SETUP=s3cret\n{setup}"
        step = f'wait_for() {{ until [ -e "$MARKS/$1" ]; do sleep 0.05; done; }}\n{step}'
        self.write(
            f'[ec2]\nami = "{AMI}"\nfolder = "project"\nsetup = {json.dumps(setup)}\n{ec2}\n'
            f'[pipelines.p]\nplacement = "ec2"\n{pipeline}\n'
            f'env = {{ MARKS = "{self.marks}", KEY = {{ from_env = "FROM_SETUP" }} }}\n'
            f'[[pipelines.p.steps]]\nname = "work"\nrun = {json.dumps(step)}\n'
        )
        if boots:
            self.aws.boot_from(self.path, {})

    def start(self):
        self.orca("register")
        self.orca("start", "p")

    def marked(self, name):
        return (self.marks / name).read_text().splitlines() if (self.marks / name).exists() else []

    def world(self):
        with open_store(self.url) as store:
            return store.scratch()

    def kill_at(self, hook, matches):
        """Runs orca until it makes such a call, and kills it before the answer."""
        reached, killed = threading.Event(), threading.Event()

        def hold(call):
            if matches(call) and not reached.is_set():
                reached.set()
                killed.wait(PATIENCE)
                return aws_error("Unavailable", "", 503)
            return None

        setattr(self.aws, hook, hold)
        runtime = self.spawn("run")
        assert reached.wait(PATIENCE), runtime.output
        runtime.kill()
        runtime.wait()
        killed.set()

    def assert_nothing_is_left(self):
        assert self.aws.alive() == [] and not self.world().machines
        tokens = [call["ClientToken"] for call in self.aws.launches]
        assert len(tokens) == len(set(tokens))


@pytest.fixture
def cloud(aws, tmp_path, postgres):
    folder = Cloud(tmp_path, postgres.new_url(), aws)
    yield folder
    folder.close()


FILL = 'partitions = "daily"\nstart = "2024-03-12"\nfills = "all"\nfill_budget_per_day = 5\n'


def test_a_fill_completes_though_its_runtime_is_killed(cloud, aws):
    cloud.configure(
        FILL + "fill_max_runs = 2",
        'echo $ORCA_PARTITION >> $MARKS/ran; wait_for go; echo "made $ORCA_PARTITION in $PWD"',
    )
    runtime = cloud.spawn("run")
    wait_for(lambda: len(cloud.marked("ran")) == 2)
    runtime.kill()
    runtime.wait()
    (cloud.marks / "go").touch()
    wait_for(lambda: not aws.alive(), "the instances to end themselves")
    print(cloud.orca("run", "--until-idle", env={"ORCA_NOW": "2024-03-15T12:05:00Z"}).stdout)

    assert sorted(cloud.marked("ran")) == ["2024-03-12", "2024-03-13", "2024-03-14"]
    assert [run["status"] for run in cloud.runs()] == ["succeeded"] * 3
    assert len(aws.launches) == 3
    cloud.assert_nothing_is_left()
    charges = cloud.world().states["p"].charges.values()
    assert [round(charge.ended - charge.started) >= 60 for charge in charges] == [True] * 3
    status = cloud.json("status", "p", env={"ORCA_NOW": "2024-03-15T12:10:00Z"})
    assert status["pipelines"][0]["fill"]["spent"] > 0
    assert f"made 2024-03-12 in {aws.folder}" in cloud.orca("logs", "1").stdout
