"""EC2 on loopback: moto for the API, and a booter that runs each instance's user data with bash."""

import base64
import os
import shlex
import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from urllib.parse import parse_qsl

import boto3
import psutil
from moto.core import DEFAULT_ACCOUNT_ID
from moto.ec2.models import ec2_backends
from moto.ec2.models.instances import StateReason
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import WSGIRequestHandler, make_server
from werkzeug.wrappers import Request, Response

REGION = "us-east-1"


class Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass


def aws_error(code, message, status=400):
    error = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    return Response(f"<Response><Errors>{error}</Errors></Response>", status)


class Host:
    """A booted instance. Its PATH is one folder, so the only `shutdown` it can find is the stub."""

    def __init__(self, folder, script, env, project=None, sleep=None, address="10.0.0.1"):
        self.folder, programs = folder, folder / "bin"
        programs.mkdir(parents=True)
        if project:
            shutil.copytree(project, folder / "project", ignore=shutil.ignore_patterns(".orca"))
        stubs = {
            "shutdown": f'echo "$@" >> {shlex.quote(str(folder / "shut-down"))}',
            "hostname": f"echo {address} 172.17.0.1",
            "orca": f'exec {shlex.quote(sys.executable)} -m orca "$@"',
            "sleep": sleep or f'exec {shutil.which("sleep")} "$@"',
        }
        for name, line in stubs.items():
            (programs / name).write_text(f"#!/bin/sh\n{line}\n")
            (programs / name).chmod(0o755)
        (programs / "bash").symlink_to(shutil.which("bash"))
        assert "PATH=" not in script and "bin/shutdown" not in script
        (folder / "user-data").write_text(script)
        with (folder / "console").open("wb") as console:
            self.process = subprocess.Popen(
                [programs / "bash", "user-data"],
                cwd=folder,
                env=env | {"PATH": str(programs), "HOME": str(folder)},
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                start_new_session=True,
            )

    @property
    def console(self):
        return (self.folder / "console").read_text()

    @property
    def has_shut_down(self):
        return (self.folder / "shut-down").exists()

    def power_off(self):
        if self.process.returncode is None:
            children = psutil.Process(self.process.pid).children(recursive=True)
            os.killpg(self.process.pid, 9)  # it isn't reaped yet, so the group is still its own
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
            self.process.wait()


class FakeEc2:
    """`before` and `after` see each request's parameters, and may return a response to give instead."""

    def __init__(self, folder):
        self.folder, self.launches, self.hosts = folder, [], {}
        self.before = self.after = lambda call: None
        self._lock, self._closing, self._booter = threading.RLock(), threading.Event(), None
        self._moto = create_backend_app("ec2")
        self._backend = ec2_backends[DEFAULT_ACCOUNT_ID][REGION]
        self._backend.reservations.clear()
        self._server = make_server("127.0.0.1", 0, self._answer, threaded=True, request_handler=Quiet)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        self.env = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._server.port}",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "BOTO_CONFIG": os.devnull,
            "KUBECONFIG": os.devnull,
            "no_proxy": "127.0.0.1",
        }

    def client(self):
        return boto3.Session().client("ec2", REGION, endpoint_url=self.env["AWS_ENDPOINT_URL"])

    def _answer(self, environ, start_response):
        request = Request(environ)
        body = request.get_data()
        call = dict(parse_qsl(body.decode()))
        if (response := self.before(call)) is None:
            with self._lock:
                again = Request.from_values(method="POST", data=body, headers=list(request.headers))
                response = Response.from_app(self._moto, again.environ, buffered=True)
                if call["Action"] == "RunInstances":
                    self.launches.append(call)
            response = self.after(call) or response
        return response(environ, start_response)

    def instances(self, role=None):
        with self._lock:
            every = [one for group in self._backend.reservations.values() for one in group.instances]
            return [one for one in every if role in (None, self.tags(one).get("orca:role"))]

    def tags(self, instance):
        return {tag["key"]: tag["value"] for tag in instance.get_tags()}

    def alive(self):
        return [one.id for one in self.instances() if one.state != "terminated"]

    def terminate(self, instance):
        with self._lock:
            instance.terminate()

    def boot_from(self, project, env):
        """From now on every instance boots, with a copy of the folder `project`."""
        self._booter = threading.Thread(target=self._boot, args=(project, env))
        self._booter.start()

    def _boot(self, project, env):
        while not self._closing.wait(0.05):
            for one in self.instances():
                host = self.hosts.get(one.id)
                if host is None and one.state != "terminated":
                    script = base64.b64decode(str(one.user_data)).decode()
                    self.hosts[one.id] = Host(
                        self.folder / one.id, script, env, project, None, one.private_ip
                    )
                elif host and one.state == "terminated":
                    host.power_off()
                elif host and host.has_shut_down:
                    with self._lock:
                        one.terminate()
                        code = "Client.InstanceInitiatedShutdown"
                        one.state_reason = StateReason(f"{code}: Instance initiated shutdown", code)

    def close(self):
        self._closing.set()
        if self._booter:
            self._booter.join()
        for name, host in self.hosts.items():
            host.power_off()
            print(f"--- {name} ---\n{host.console}")
        self._server.shutdown()
        self._server.server_close()
