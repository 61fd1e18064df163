"""Describes Pods, and talks to the cluster that tests/lab/kubernetes starts."""

import json
import os

from support import AGENTSBX, BUSYBOX_ROOT, REPO, run, wait_until
from support.commands import TIMEOUT

IMAGE = "busybox:1.36"
NODE_IP = "10.99.0.1"


def container(script, name="main", **fields):
    return {"name": name, "image": IMAGE, "command": ["sh", "-c", script], **fields}


def resource(kind, name, annotations=None, **fields):
    metadata = {"name": name, "annotations": annotations, "labels": {"name": name}}
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}


def pod(name, *containers, annotations=None, **spec):
    defaults = {"runtimeClassName": "agentsbx", "restartPolicy": "Never", "containers": containers}
    return resource("Pod", name, annotations, spec={**defaults, **spec})


class Cluster:
    def __init__(self, directory, tools):
        self.client = tools / "bin/kubectl"
        self.env = {
            **os.environ,
            "KUBECONFIG": str(directory / "kubeconfig"),
            "HOME": str(directory),
        }
        run(REPO / "tests/lab/kubernetes", directory, tools, BUSYBOX_ROOT, AGENTSBX, timeout=400)

    def __call__(self, *args, **options):
        return run(self.client, *args, env=self.env, **options)

    def create(self, resources):
        manifest = {"apiVersion": "v1", "kind": "List", "items": resources}
        self("create", "-f", "-", input=json.dumps(manifest))

    def status(self, pod):
        return json.loads(self("get", "pod", pod, "-o", "json").stdout)["status"]

    def started(self, pod):
        """Waits until the Pod has left Pending; returns its status."""
        return self._reach(pod, "Running", "Succeeded", "Failed")

    def ended(self, pod):
        """Waits for the Pod's end; returns how its first container ended."""
        return self._reach(pod, "Succeeded", "Failed")["containerStatuses"][0]["state"][
            "terminated"
        ]

    def _reach(self, pod, *phases):
        def status():
            # A sandbox that cannot start is retried for ever: report it at once.
            selector = f"involvedObject.name={pod},reason=FailedCreatePodSandBox"
            failures = self("get", "events", "--field-selector", selector).stdout
            assert not failures, failures
            return now if (now := self.status(pod))["phase"] in phases else None

        if (now := self.status(pod))["phase"] in phases:
            return now
        return wait_until(status, f"Pod {pod} to be {' or '.join(phases)}", TIMEOUT)

    def logs(self, pod, lines):
        self.started(pod)

        def complete():
            return text if (text := self("logs", pod).stdout).count("\n") >= lines else None

        return wait_until(complete, f"{lines} lines from Pod {pod}")

    def exec(self, pod, *argv, container="main", flags=(), **options):
        self.started(pod)
        return self("exec", *flags, pod, "-c", container, "--", *argv, **options)

    def container_id(self, pod):
        return self.started(pod)["containerStatuses"][0]["containerID"].partition("://")[2]

    def pause_id(self, pod):
        self.started(pod)
        labels = f'labels."io.cri-containerd.kind"==sandbox,labels."io.kubernetes.pod.name"=={pod}'
        return run("ctr", "-n", "k8s.io", "containers", "list", "-q", labels).stdout.strip()
