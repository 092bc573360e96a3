"""The synthetic objects of a large cluster. It is made of equal blocks, ten at full size."""

import base64
import hashlib
import json
import random
from dataclasses import dataclass
from typing import Any

type Json = dict[str, Any]

HOME = "wardkeep-system"
BLOCKS = 10
# In one block.
NODES, NAMESPACES, WORKLOADS, IDENTITIES, SECRETS = 100, 20, 200, 1000, 3000
# The replicas of ten workloads in a row: five on average.
REPLICAS = [1, 1, 2, 2, 3, 3, 5, 5, 8, 20]
POOLS = ["general", "memory", "batch"]
SYSTEM = "Debian GNU/Linux 12 (bookworm)"
LONG_AGO = "2025-01-01T00:00:00Z"
TRUSTED = {"wardkeep.dev/trust-state": "Trusted", "wardkeep.dev/trust-score": "100"}


def of_block(block: int, count: int) -> range:
    return range(block * count, (block + 1) * count)


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def word(number: int) -> str:
    """Names that differ only in digits would be one family to the gate."""
    return "".join(chr(ord("g") + int(digit)) for digit in str(number))


def namespace_name(number: int) -> str:
    return f"team-{word(number)}"


def node_name(number: int) -> str:
    return f"ip-10-0-{number // 250}-{number % 250}.compute.internal"


def named(version: str, kind: str, name: str, **metadata: object) -> Json:
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, **metadata}}


def condition(kind: str, status: str = "True", **more: str) -> Json:
    return {"type": kind, "status": status, "lastTransitionTime": LONG_AGO, **more}


def node(number: int) -> Json:
    name, room = node_name(number), {"cpu": "16", "memory": "64Gi", "pods": "110", "ephemeral-storage": "100Gi"}
    labels = {
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "node.kubernetes.io/instance-type": "standard-16",
        "topology.kubernetes.io/region": "north",
        "topology.kubernetes.io/zone": f"north-{number % 3}",
        "wardkeep.dev/pool": POOLS[number % len(POOLS)],
    }
    pressures = [condition(f"{it}Pressure", "False", reason=f"KubeletHasNo{it}Pressure") for it in ("Memory", "Disk")]
    images = [{"names": [f"registry.example.com/app@sha256:{digest(it)}"], "sizeBytes": 10**8} for it in range(30)]
    status = {"capacity": room, "allocatable": room, "conditions": [*pressures, condition("Ready")], "images": images}
    return named("v1", "Node", name, labels=labels) | {"status": status | {"nodeInfo": {"osImage": SYSTEM}}}


def secret(namespace: str, name: str) -> Json:
    return named("v1", "Secret", name, namespace=namespace) | {"stringData": {"key": digest(name) * 4}}


def mounts(secrets: list[str]) -> list[Json]:
    return [{"name": f"secret-{index}", "secret": {"secretName": it}} for index, it in enumerate(secrets)]


@dataclass(frozen=True)
class Workload:
    """A Deployment with a ServiceAccount of its own. One in four has a sidecar."""

    number: int
    # Another one is another workload in the same place.
    generation: int = 0

    @property
    def name(self) -> str:
        return f"service-{word(self.number)}" + (f"-{word(self.generation)}" if self.generation else "")

    @property
    def namespace(self) -> str:
        return namespace_name(self.number * NAMESPACES // WORKLOADS)

    @property
    def replicas(self) -> int:
        return REPLICAS[self.number % len(REPLICAS)]

    @property
    def images(self) -> dict[str, str]:
        names = ["main", "proxy"] if self.number % 4 == 0 else ["main"]
        return {it: f"registry.example.com/{self.name}/{it}@sha256:{digest(self.name, it)}" for it in names}

    @property
    def secrets(self) -> list[str]:
        return [f"{self.name}-{word(index)}" for index in range(SECRETS // WORKLOADS)]

    def template(self) -> Json:
        probe = {"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 10}
        plain = [{"name": f"SETTING_{word(it).upper()}", "value": f"http://{word(it)}.svc:8080"} for it in range(8)]
        password = {"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": self.secrets[2], "key": "key"}}}
        container = {
            "args": ["serve", "--port=8080", "--log-format=json"],
            "env": [*plain, password],
            "envFrom": [{"configMapRef": {"name": self.name}}],
            "resources": {"requests": {"cpu": "250m", "memory": "512Mi"}, "limits": {"memory": "1Gi"}},
            "readinessProbe": probe,
            "livenessProbe": probe,
            "securityContext": {"allowPrivilegeEscalation": False, "runAsNonRoot": True},
            "volumeMounts": [{"name": f"secret-{it}", "mountPath": f"/etc/secret-{it}"} for it in range(2)],
        }
        labels = {"app.kubernetes.io/name": self.name, "app.kubernetes.io/part-of": self.namespace, "tier": "backend"}
        spec = {
            "serviceAccountName": self.name,
            "containers": [{"name": name, "image": image, **container} for name, image in self.images.items()],
            "volumes": mounts(self.secrets[:2]),
            "nodeSelector": {"kubernetes.io/os": "linux"},
        }
        return {"metadata": {"labels": labels, "annotations": {"prometheus.io/scrape": "true"}}, "spec": spec}

    def account(self) -> Json:
        return named("v1", "ServiceAccount", self.name, namespace=self.namespace)

    def deployment(self, annotations: Json) -> Json:
        selector = {"matchLabels": {"app.kubernetes.io/name": self.name}}
        deployment = named("apps/v1", "Deployment", self.name, namespace=self.namespace, annotations=annotations)
        return deployment | {"spec": {"replicas": self.replicas, "selector": selector, "template": self.template()}}

    def pod(self, replica: int, revision: int, annotations: Json) -> Json:
        """On a node of its own block, chosen at random."""
        template, stamp = self.template(), digest(self.name, revision)[:10]
        owner, suffix = f"{self.name}-{stamp}", digest(self.name, revision, replica)
        host = random.Random(suffix).choice(of_block(self.number // WORKLOADS, NODES))
        return named(
            "v1",
            "Pod",
            f"{owner}-{suffix[:8]}",
            namespace=self.namespace,
            labels=template["metadata"]["labels"] | {"pod-template-hash": stamp},
            annotations=template["metadata"]["annotations"] | annotations,
            ownerReferences=[controller("ReplicaSet", owner)],
        ) | {"spec": template["spec"] | {"nodeName": node_name(host)}}


def controller(kind: str, name: str) -> Json:
    return {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": digest(name)[:36], "controller": True}


def agent_pod(number: int) -> Json:
    spec = {
        "serviceAccountName": "wardkeep-agent",
        "nodeName": node_name(number),
        "containers": [{"name": "agent", "image": "localhost/wardkeep"}],
    }
    owners = [controller("DaemonSet", "wardkeep-agent")]
    return named("v1", "Pod", f"wardkeep-agent-{number}", namespace=HOME, ownerReferences=owners) | {"spec": spec}


def running(pod: Json) -> Json:
    """What a kubelet says of the pod."""
    state = {"ready": True, "started": True, "restartCount": 0, "state": {"running": {"startedAt": LONG_AGO}}}
    containers = [
        {"name": it["name"], "image": it["image"], "imageID": it["image"], "containerID": f"containerd://{digest(it)}"}
        for it in pod["spec"]["containers"]
    ]
    kinds = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]
    return {
        "phase": "Running",
        "conditions": [condition(it) for it in kinds],
        "containerStatuses": [it | state for it in containers],
        "hostIP": "10.0.0.1",
        "podIP": "10.1.0.1",
        "startTime": LONG_AGO,
    }


def stored_model(subject: Json, container: str, image: str, model: bytes) -> Json:
    """A model as the operator stores it, for every launch of the image."""
    parts = [subject["namespace"], subject["kind"], subject["name"], container, image]
    key = hashlib.sha256(json.dumps(parts, separators=(",", ":")).encode()).hexdigest()[:24]
    stream = {"workload": subject, "container": container, "image": image}
    card = {"stream": stream, "templates": len(SHAPES), "events": LINES, "threshold": 50, "trained": LONG_AGO}
    metadata = {"labels": {"wardkeep.dev/state": "model"}, "annotations": {"wardkeep.dev/model": json.dumps(card)}}
    stored = named("v1", "ConfigMap", f"wardkeep-model-{key}", namespace=HOME, **metadata)
    return stored | {"binaryData": {"data": base64.b64encode(model).decode()}}


# What every container logs: a hundred kinds of line, in twenty procedures of five.
SHAPES = [" ".join(word(number * 7 + place * 1000) + "o" for place in range(1, 6)) for number in range(100)]
LINES = 2000


def lines(seed: int) -> list[int]:
    """Indices of shapes."""
    firsts = random.Random(seed).choices(range(0, len(SHAPES), 5), k=LINES // 5)
    return [first + step for first in firsts for step in range(5)]


def review(identity: int, stray: str | None = None) -> Json:
    """An identity creates a pod that mounts its 2 to 60 usual Secrets, or two of them and a stray one."""
    first = identity * WORKLOADS // IDENTITIES // 10 * 10
    near = [name for number in range(first, first + 10) for name in Workload(number).secrets]
    usual = random.Random(identity).sample(near, 2 + identity % 59)
    pod = Workload(first).pod(0, 0, {})
    del pod["spec"]["nodeName"], pod["metadata"]["ownerReferences"]
    pod["spec"]["volumes"] = mounts([*usual[:2], stray] if stray else usual)
    user = f"person-{word(identity)}" if identity % 3 == 0 else f"system:serviceaccount:ci:deployer-{word(identity)}"
    request = {
        "uid": digest(identity, stray)[:36],
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "name": pod["metadata"]["name"],
        "namespace": pod["metadata"]["namespace"],
        "operation": "CREATE",
        "userInfo": {"username": user, "groups": ["system:authenticated"]},
        "object": pod,
        "dryRun": False,
    }
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
