"""Fills the cluster as if Wardkeep had learned it: one model is really trained, and copied for every container."""

import functools
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import objects
from objects import HOME, NAMESPACES, NODES, TRUSTED, WORKLOADS, Json, Workload, of_block
from plane import create, each, token
from replica import Replica


@functools.cache
def model() -> bytes:
    log = "".join(f"{objects.SHAPES[shape]}\n" for shape in objects.lines(0)).encode()
    learn = [os.environ["WARDKEEP_BIN"], "trust", "learn", "-", "--model", "model.onnx"]
    subprocess.run(learn, input=log, check=True, capture_output=True)
    return Path("model.onnx").read_bytes()


def models_of(workload: Workload) -> list[Json]:
    subject = {"namespace": workload.namespace, "kind": "Deployment", "name": workload.name}
    return [objects.stored_model(subject, name, image, model()) for name, image in workload.images.items()]


def workloads(block: int) -> list[Workload]:
    return [Workload(number) for number in of_block(block, WORKLOADS)]


def add_block(block: int) -> None:
    """All of it but its Secrets, and its identities, which are no objects."""
    names = map(objects.namespace_name, of_block(block, NAMESPACES))
    each(create, [objects.named("v1", "Namespace", name) for name in names])
    each(create, [it.account() for it in workloads(block)])
    each(create, map(objects.node, of_block(block, NODES)))
    each(create, map(objects.agent_pod, of_block(block, NODES)))
    add_tokens(block)
    each(create, [it.deployment(TRUSTED) for it in workloads(block)])
    each(create, [it.pod(replica, 0, TRUSTED) for it in workloads(block) for replica in range(it.replicas)])
    each(create, [stored for it in workloads(block) for stored in models_of(it)])
    for pool in objects.POOLS if block == 0 else []:
        subject = {"namespace": HOME, "kind": "NodePool", "name": f"wardkeep.dev/pool={pool}"}
        for log in ("journal", "auth", "syslog"):
            create(objects.stored_model(subject, log, objects.SYSTEM, model()))


def add_tokens(block: int) -> None:
    with open("tokens", "a") as tokens:
        for number in of_block(block, NODES):
            pod = {"kind": "Pod", "name": objects.agent_pod(number)["metadata"]["name"]}
            print(token("wardkeep-agent", audiences=["wardkeep"], boundObjectRef=pod), file=tokens)


def add_secrets(block: int) -> None:
    each(create, [objects.secret(it.namespace, name) for it in workloads(block) for name in it.secrets])


def settle(blocks: int) -> float:
    """Has an operator make the profiles and learn the identities. Returns its peak memory, in MiB."""
    with ExitStack() as stack:
        replica = Replica(stack)
        replica.hear_agents(blocks)
        replica.teach(blocks)
        return replica.mib("VmHWM")


def grow(had: int, blocks: int) -> float:
    """Adds blocks without their Secrets, and settles."""
    print(f"Growing to {blocks * NODES} nodes", file=sys.stderr)
    for block in range(had, blocks):
        add_block(block)
    return settle(blocks)
