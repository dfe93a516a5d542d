"""A Job for each attempt of a run. It has its machine's name, so the cluster won't make it twice."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from math import ceil
from typing import Any, cast

from orca.placements import RefusedError, Sighting, machine_command
from orca.project import KubernetesSettings, Pipeline, Project
from orca.state import Machine

try:
    from lightkube import ApiError, Client, ConfigError, KubeConfig
    from lightkube.resources.batch_v1 import Job
    from lightkube.resources.core_v1 import Event, Pod
    from lightkube.types import CascadeType
except ImportError:
    raise RefusedError(
        "runs on Kubernetes need the kubernetes extra: pip install 'orca-pipelines[kubernetes]'"
    ) from None

Plain = dict[str, Any]  # an object as the API's JSON has it

_STORE, _PIPELINE, _MACHINE = "orca/store", "orca/pipeline", "orca/machine"
_TTL_SECONDS = 3600  # for the cluster to delete a finished Job, if no runtime does
_REFUSALS = (400, 403, 404, 413, 422)
_WILL_NOT_START = (
    "CreateContainerConfigError",
    "CreateContainerError",
    "ErrImageNeverPull",
    "ImagePullBackOff",
    "InvalidImageName",
    "RunContainerError",
)
# An event has no status code. These words tell a refused pod from, say, a webhook that timed out.
_POD_REFUSED = re.compile("is forbidden|is invalid|denied the request")
_LONGEST_MESSAGE = 500


class Kubernetes:
    lag_seconds = 0.0

    def __init__(self, project: Project, store_id: str) -> None:
        self._settings, self._store_id = project.kubernetes, store_id
        try:
            # As for kubectl, a file that is named wins over the service account of the pod that this is in.
            named = os.environ.get("KUBECONFIG")
            self._client = Client(KubeConfig.from_file(named) if named else None, self._settings.namespace)
        except Exception as error:
            # A parser's message can quote the file, which holds credentials.
            why = error if isinstance(error, ConfigError) else f"it can't be read ({type(error).__name__})"
            raise RefusedError(f"no usable kubeconfig: {why}; set KUBECONFIG to your cluster's") from None

    def survey(self) -> dict[str, Sighting]:
        with self._asking():
            listed = (job.to_dict() for job in self._client.list(Job, labels={_STORE: self._store_id}))
            jobs = {j["metadata"]["name"]: j for j in listed if not j["metadata"].get("deletionTimestamp")}
            found = self._client.list(Pod, labels={_STORE: self._store_id}) if jobs else ()
            pods = {pod["metadata"]["labels"].get(_MACHINE): pod for pod in (pod.to_dict() for pod in found)}
            failures = self._failures_to_make_pods() if jobs.keys() - pods.keys() else {}
        return {
            name: Sighting(
                self._handles(name),
                *_diagnose(job, pods.get(name), failures.get(job["metadata"]["uid"], "")),
                over=_ending(job) is not None,
                ended=_ended_at(job),
            )
            for name, job in jobs.items()
        }

    def launch(self, machine: Machine, pipeline: Pipeline) -> tuple[str, ...]:
        job = cast(Job, Job.from_dict(_job(self._settings, self._store_id, machine.id, pipeline)))
        with self._asking(harmless="AlreadyExists"):
            self._client.create(job)
        return self._handles(machine.id)

    def terminate(self, machine_id: str, handles: tuple[str, ...]) -> bool:
        pods: list[Pod] = []
        for namespace in {handle.partition("/")[0] for handle in handles} or {self._settings.namespace}:
            with self._asking(harmless="NotFound"):
                # By default the API leaves a deleted Job's pod running.
                self._client.delete(Job, machine_id, namespace=namespace, cascade=CascadeType.BACKGROUND)
            with self._asking():
                pods += self._client.list(Pod, namespace=namespace, labels={_MACHINE: machine_id})
        return all(map(_has_stopped, pods))

    def _handles(self, name: str) -> tuple[str, ...]:
        """With the namespace, since orca.toml may name another by the time the Job is deleted."""
        return (f"{self._settings.namespace}/{name}",)

    def _failures_to_make_pods(self) -> dict[str, str]:
        """By a Job's UID. Its status says nothing of them."""
        events = self._client.list(Event, fields={"involvedObject.kind": "Job", "reason": "FailedCreate"})
        return {event.involvedObject.uid or "": event.message or "" for event in events}

    @contextmanager
    def _asking(self, harmless: str = "") -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            if error.status.reason == harmless:
                return
            if error.response.status_code in _REFUSALS:
                raise RefusedError(_said("the cluster refused", error.status.message)) from None
            answer = f"the cluster answered {error.response.status_code}"
            raise ConnectionError(_said(answer, error.status.message)) from None
        except Exception as error:
            server = self._client.config.cluster.server
            raise ConnectionError(_said(f"can't reach the cluster at {server}", str(error))) from None


def _job(settings: KubernetesSettings, store_id: str, name: str, pipeline: Pipeline) -> Plain:
    labels = {_STORE: store_id, _PIPELINE: _label_value(pipeline.name), _MACHINE: name}
    metadata = {"labels": labels, "annotations": {_PIPELINE: pipeline.name}}
    amounts = (("cpu", pipeline.cpus, 1000, "m"), ("memory", pipeline.memory_gb, 1024, "Mi"))
    requests = {what: f"{ceil(round(n * scale, 6))}{unit}" for what, n, scale, unit in amounts if n}
    container = {
        "name": "orca",
        "image": pipeline.image,
        "command": machine_command(name),
        "workingDir": settings.folder,
        "envFrom": [{"secretRef": {"name": settings.secret}}],
        "resources": {"requests": requests},
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    pod = {
        "containers": [container],
        "restartPolicy": "Never",
        "serviceAccountName": settings.service_account,
        "automountServiceAccountToken": None if settings.service_account else False,
        "nodeSelector": dict(settings.node_selector),
        "enableServiceLinks": False,  # a Service named orca would set ORCA_ variables
        "shareProcessNamespace": True,  # so that process 1 is the pod's own, which reaps what steps orphan
    }
    return {
        "metadata": {"name": name, **metadata},
        "spec": {
            "backoffLimit": 0,
            "ttlSecondsAfterFinished": _TTL_SECONDS,
            "template": {"metadata": metadata, "spec": pod},
        },
    }


def _label_value(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]", "-", text)[:63].strip("_.-")


def _diagnose(job: Plain, pod: Plain | None, failure_to_make_pod: str) -> tuple[str, str]:
    """Why a Job is broken, and why it is slow.

    Any exit counts as broken, even with 0: an orca that has finished released its machine before it
    exited, and what is seen of a released machine is ignored.
    """
    status = (pod or {}).get("status", {})
    state: Plain = next((c["state"] for c in status.get("containerStatuses", ()) if c["name"] == "orca"), {})
    if status.get("phase") == "Failed" and status.get("reason"):  # such as Evicted
        return _said("its pod failed", status["reason"], status.get("message")), ""
    if ended := state.get("terminated"):
        reason = None if ended.get("reason") in ("Completed", "Error") else ended.get("reason")
        return _said(f"its container exited with {ended['exitCode']}", reason, ended.get("message")), ""
    if ended := _ending(job):
        return _said("its Job ended", ended.get("reason"), ended.get("message")), ""
    if waiting := state.get("waiting"):
        why = _said(waiting.get("reason"), waiting.get("message"))
        return (f"its pod can't start: {why}", "") if waiting.get("reason") in _WILL_NOT_START else ("", why)
    if unscheduled := _condition(status, "False", "PodScheduled"):
        return "", _said(unscheduled.get("reason"), unscheduled.get("message"))
    if pod is None and failure_to_make_pod:
        why = _said("its Job can't make a pod", failure_to_make_pod)
        return (why, "") if _POD_REFUSED.search(failure_to_make_pod) else ("", why)
    return "", ""


def _ending(job: Plain) -> Plain | None:
    return _condition(job.get("status", {}), "True", "Failed", "Complete")


def _ended_at(job: Plain) -> float | None:
    at = (_ending(job) or {}).get("lastTransitionTime")
    return datetime.fromisoformat(at).timestamp() if at else None


def _condition(status: Plain, value: str, *types: str) -> Plain | None:
    return next(
        (c for c in status.get("conditions", ()) if c["type"] in types and c["status"] == value), None
    )


def _has_stopped(pod: Pod) -> bool:
    """A pod on a lost node stays listed for ever, so one counts as stopped once it was due to be killed."""
    killed_by = pod.metadata.deletionTimestamp if pod.metadata else None
    is_overdue = killed_by is not None and killed_by.timestamp() <= time.time()
    return is_overdue or (pod.status is not None and pod.status.phase in ("Succeeded", "Failed"))


def _said(*parts: str | None) -> str:
    """On one line. Of a long part the end is kept, which is where a log has its error."""
    lines = (" ".join(part.split()) for part in parts if part)
    return ": ".join(x if len(x) <= _LONGEST_MESSAGE else f"...{x[-_LONGEST_MESSAGE:]}" for x in lines)
