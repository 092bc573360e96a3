"""Seeded inputs of any length, a line at a time, and real logs in the forms that runtimes store them in."""

import json
import math
import random
import string
import uuid
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import batched

START = 1_800_000_000

type Lines = Iterator[bytes]


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(START + seconds, UTC):%FT%T.%f}Z"


def cri(log: Iterable[bytes]) -> Lines:
    return (f"{moment(at)} stdout F ".encode() + line for at, line in enumerate(log))


def docker(log: Iterable[bytes]) -> Lines:
    return compact({"log": f"{line.decode()}\n", "stream": "stdout", "time": moment(at)} for at, line in enumerate(log))


def journal(log: Iterable[bytes]) -> Lines:
    """With the fields that journald gives a service's output."""
    unit = {"_TRANSPORT": "stdout", "PRIORITY": "6", "SYSLOG_FACILITY": "3", "SYSLOG_IDENTIFIER": "app", "_COMM": "app"}
    unit |= {"_PID": "812", "_UID": "0", "_GID": "0", "_HOSTNAME": "node-1", "_SYSTEMD_UNIT": "app.service"}
    unit |= {name: uuid.UUID(int=7).hex for name in ("__CURSOR", "_BOOT_ID", "_MACHINE_ID", "_STREAM_ID")}
    return compact(
        {"__REALTIME_TIMESTAMP": f"{START + at}000000", **unit, "MESSAGE": line.decode()} for at, line in enumerate(log)
    )


def compact(objects: Iterable[object]) -> Lines:
    return (json.dumps(it, separators=(",", ":")).encode() for it in objects)


def joined(log: Iterable[bytes], lines: int) -> Lines:
    return (b" ".join(some) for some in batched(log, lines))


def statements(lines: int, kinds: int) -> Lines:
    """A log of `kinds` equally likely statements, each of 4 to 12 made-up words and two numbers."""
    dice = random.Random(1)
    words = ["".join(dice.choices(string.ascii_lowercase, k=dice.randint(3, 9))) for _ in range(3000)]
    texts = [" ".join(dice.choices(words, k=dice.randint(4, 12))) for _ in range(kinds)]
    for at in range(lines):
        yield f"{moment(at)} INFO {dice.choice(texts)} {dice.getrandbits(30)} in {dice.randrange(900)} ms".encode()


def service(lines: int) -> Lines:
    """A web service's log in JSON."""
    dice = random.Random(1)
    routes = ["/cart", "/cart/items", "/login", "/search", "/orders", "/healthz"]
    steps = ["request started", "cache miss", "query finished", "request finished"]
    return compact(
        {
            "time": moment(at),
            "level": "info",
            "msg": steps[at % len(steps)],
            "path": dice.choice(routes),
            "trace_id": f"{dice.getrandbits(128):032x}",
            "duration_ms": round(dice.expovariate(0.1), 2),
        }
        for at in range(lines)
    )


def sessions(count: int) -> Lines:
    """Walks over 40 events. Hardly two are alike, which is the worst case."""
    dice = random.Random(1)
    for _ in range(count):
        events = [0]
        for _ in range(dice.randint(10, 30)):
            events.append((events[-1] + dice.choice([1, 1, 1, 2, 7])) % 40)
        yield " ".join(f"e{event}" for event in events).encode()


def audit(events: int) -> Lines:
    """A week in which an identity for each hundred events reads its own Secrets, and now and then another's."""
    dice = random.Random(1)
    for at in range(events):
        identity = dice.randrange(events // 100)
        owner = identity if dice.random() < 0.99 else dice.randrange(events // 100)
        namespace, name, time = f"team-{owner // 10}", f"key-{owner}-{dice.randrange(4)}", moment(at * 604800 / events)
        event = {
            "kind": "Event",
            "apiVersion": "audit.k8s.io/v1",
            "level": "Metadata",
            "auditID": str(uuid.UUID(int=dice.getrandbits(128))),
            "stage": "ResponseComplete",
            "requestURI": f"/api/v1/namespaces/{namespace}/secrets/{name}",
            "verb": "get",
            "user": {"username": f"system:serviceaccount:team-{identity // 10}:app-{identity}"},
            "objectRef": {"resource": "secrets", "namespace": namespace, "name": name, "apiVersion": "v1"},
            "responseStatus": {"code": 200},
            "requestReceivedTimestamp": time,
            "stageTimestamp": time,
        }
        yield from compact([event])


def table(rows: int, columns: int = 20) -> Lines:
    """The label depends, with noise, on a product, a square and a step. The other columns say nothing."""
    dice = random.Random(1)
    yield ",".join([*(f"x{column:02}" for column in range(columns)), "label"]).encode()
    for _ in range(rows):
        x = [dice.gauss() for _ in range(columns)]
        label = x[0] * x[1] + x[2] ** 2 + 2 * (x[3] > 1) + x[4] + dice.gauss() > 3
        yield ",".join([*(f"{it:.4f}" for it in x), str(int(label))]).encode()


def series(rows: int) -> Lines:
    """A row a minute of a daily load, and of what follows from it."""
    dice, queue = random.Random(1), 0.0
    yield b"time,load,queue,cpu,latency"
    for at in range(rows):
        load = 60 + 30 * math.sin(at * math.tau / 1440) + dice.gauss(0, 8)
        queue = max(0, 0.9 * queue + load - 85)
        cpu, latency = load + dice.gauss(0, 5), 20 + queue + dice.expovariate(0.2)
        yield f"{moment(60 * at)},{load:.1f},{queue:.1f},{cpu:.1f},{latency:.1f}".encode()


def nodes(count: int) -> Lines:
    yield b"name,cpu_milli,memory_mib"
    yield from (f"node-{node},32000,131072".encode() for node in range(count))


def pods(count: int, nodes: int) -> Lines:
    """Pods of 50 tenants, which keep so many `nodes` about 70% full."""
    dice = random.Random(1)
    yield b"name,tenant,workload,cpu_milli,memory_mib,arrival_s,duration_s"
    for pod in range(count):
        app, duration = dice.randrange(200), 1 + int(dice.expovariate(1 / 3600))
        cpu = 1000 * (1 + app % 4)
        yield f"pod-{pod},team-{app % 50},app-{app},{cpu},{3 * cpu},{pod * 400 // nodes},{duration}".encode()
