"""Replays variants of a trace, and synthetic workloads that training never plays, under `learned` and `greedy`.

Usage: placement_variants.py WARDKEEP TRACE [SEED [MODEL]], where the folder TRACE holds nodes.csv and pods.csv.
"""

import csv
import json
import math
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple

HOUR, DAY = 3600, 86400
DRAWS = 8


class Pod(NamedTuple):
    tenant: str
    workload: str
    cpu_milli: int
    memory_mib: int
    arrival_s: int
    duration_s: int


class Case(NamedTuple):
    """Pods, and as many nodes of one size as they fill to `load` at their peak."""

    pods: list[Pod]
    node: tuple[int, int]
    load: float = 0.85


def between(pods: list[Pod], start: int, end: int) -> list[Pod]:
    stays = ((pod, max(pod.arrival_s, start), min(pod.arrival_s + pod.duration_s, end)) for pod in pods)
    return [
        pod._replace(arrival_s=since - start, duration_s=until - since) for pod, since, until in stays if since < until
    ]


def variants(pods: list[Pod], node: tuple[int, int], rng: Random) -> dict[str, Callable[[], Case]]:
    end = max(pod.arrival_s + pod.duration_s for pod in pods)
    tenants = sorted({pod.tenant for pod in pods})

    def some(share: float) -> list[Pod]:
        chosen = set(rng.sample(tenants, max(2, round(share * len(tenants)))))
        return [pod for pod in pods if pod.tenant in chosen]

    def window(length: int) -> list[Pod]:
        start = rng.randrange(end - length)
        return between(rng.sample(pods, len(pods)), start, start + length)

    def resized(factor: float) -> Case:
        return Case(some(0.7), (int(node[0] * factor), int(node[1] * factor)))

    return {
        "Each second's arrivals shuffled": lambda: Case(rng.sample(pods, len(pods)), node),
        "Half of the tenants": lambda: Case(some(0.5), node),
        "A third of the time": lambda: Case(window(end // 3), node),
        "Arrivals sorted by workload": lambda: Case(sorted(some(0.7), key=lambda pod: pod.workload), node),
        "Time reversed": lambda: Case(
            [pod._replace(arrival_s=end - pod.arrival_s - pod.duration_s) for pod in some(0.7)], node
        ),
        "Only pods that arrive later": lambda: Case([pod for pod in some(0.7) if pod.arrival_s > 0], node),
        "One workload a tenant": lambda: Case([pod._replace(workload="all") for pod in some(0.7)], node),
        "70% full at the peak": lambda: Case(some(0.7), node, 0.7),
        "95% full at the peak": lambda: Case(some(0.7), node, 0.95),
        "Nodes of half the size": lambda: resized(0.5),
        "Nodes of three times the size": lambda: resized(3),
    }


def machines(rng: Random) -> Case:
    """A public cloud: many customers start groups of virtual machines, most of them for under an hour."""
    customers = rng.randint(60, 400)
    weights = [1 / (rank + 1) for rank in range(customers)]
    habits = [(rng.choice([1, 1, 2, 2, 4, 8]), rng.lognormvariate(math.log(HOUR), 2)) for _ in weights]
    pods = []
    for group, customer in enumerate(rng.choices(range(customers), weights, k=5000)):
        cores, usual = habits[customer]
        standing = rng.random() < 0.08
        start, life = (0, 30 * DAY) if standing else (rng.randrange(14 * DAY), usual)
        memory = cores * rng.choice([2048, 4096, 4096, 8192])
        for _ in range(min(int(rng.paretovariate(1.3)), 40)):
            stay = int(life * rng.lognormvariate(0, 1)) + 60
            pods.append(Pod(f"c{customer}", f"g{group}", cores * 1000, memory, start, stay))
    return Case(between(pods, 0, 14 * DAY), (rng.choice([24, 48]) * 1000, 160 << 10))


def batch(rng: Random) -> Case:
    """A research cluster: users submit jobs of parallel tasks in spells, each job under a new name."""
    pods = []
    for user in range(rng.randint(30, 150)):
        usual, cores = rng.lognormvariate(math.log(HOUR), 1.3), rng.choice([2, 4, 6, 8, 12])
        for spell in range(min(int(2 * rng.paretovariate(1.2)), 30)):
            at = rng.uniform(0, 7 * DAY)
            for job in range(rng.randint(1, 10)):
                at += rng.expovariate(1 / HOUR)
                life = int(usual * rng.lognormvariate(0, 1.3)) + 10
                task = Pod(f"u{user}", f"j{spell}-{job}", cores * 1000, cores * rng.randint(2, 6) << 10, int(at), life)
                pods += [task] * rng.choice([1, 1, 1, 1, 2, 4, 8, 16])
    return Case(between(pods, 0, 7 * DAY), (48_000, 256 << 10))


def microservices(rng: Random) -> Case:
    """Teams whose Deployments scale with the time of day, and are rolled out now and then."""
    pods = []
    for team in range(rng.randint(15, 60)):
        scale, noon = rng.lognormvariate(0.7, 0.8), rng.gauss(12, 3)
        for service in range(rng.randint(1, 8)):
            cpu, size = rng.choice([100, 250, 500, 500, 1000, 2000]), scale * rng.lognormvariate(0, 0.7)
            memory, swing = cpu * rng.choice([1, 2, 4, 6]), rng.choice([0, 0.3, 0.6])
            running: list[int] = []
            for hour in range(5 * 24 + 1):
                now = hour * HOUR + (rng.randrange(HOUR) if hour else 0)
                wanted = max(2, round(size * (1 + swing * math.cos((hour - noon) * math.pi / 12))))
                kept = 0 if hour == 5 * 24 or rng.random() < 0.01 else wanted
                pods += [Pod(f"t{team}", f"s{service}", cpu, memory, since, now - since) for since in running[kept:]]
                running = running[:kept]
                running += [now] * (wanted - len(running))
    return Case(between(pods, 0, 5 * DAY), (rng.choice([8, 16]) * 1000, 48 << 10))


def write(folder: Path, case: Case) -> None:
    changes = sorted(
        (at, sign, pod) for pod in case.pods for at, sign in [(pod.arrival_s, 1), (pod.arrival_s + pod.duration_s, -1)]
    )
    cpu = memory = peak = 0.0
    for _, sign, pod in changes:
        cpu, memory = cpu + sign * pod.cpu_milli / case.node[0], memory + sign * pod.memory_mib / case.node[1]
        peak = max(peak, cpu, memory)
    with (folder / "nodes.csv").open("w") as nodes, (folder / "pods.csv").open("w") as pods:
        rows = ((name, *case.node) for name in range(math.ceil(peak / case.load)))
        csv.writer(nodes).writerows([("name", "cpu_milli", "memory_mib"), *rows])
        csv.writer(pods).writerows([("name", *Pod._fields), *((name, *pod) for name, pod in enumerate(case.pods))])


def families(trace: Path, seed: int) -> Iterator[tuple[str, list[Case]]]:
    with (trace / "nodes.csv").open() as nodes, (trace / "pods.csv").open() as rows:
        node = next(csv.DictReader(nodes))
        pods = [
            Pod(it["tenant"], it["workload"], *(int(it[key]) for key in Pod._fields[2:])) for it in csv.DictReader(rows)
        ]
    rng = Random(seed)
    for name, draw in variants(pods, (int(node["cpu_milli"]), int(node["memory_mib"])), rng).items():
        yield name, [draw() for _ in range(DRAWS)]
    for generate in [machines, batch, microservices]:
        yield f"Synthetic {generate.__name__}", [generate(rng) for _ in range(DRAWS)]


def main(binary: str, trace: str, seed: str = "1", model: str | None = None) -> None:
    def of_greedy(case: Case) -> float:
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder), case)
            files = ["--nodes", f"{folder}/nodes.csv", "--pods", f"{folder}/pods.csv"]
            command = [binary, "placement", "simulate", *files, "-o", "json", *(["--model", model] if model else [])]
            lines = map(json.loads, subprocess.check_output(command).splitlines())
        # An hour more for each, so that two strategies that share nothing come out equal.
        exposures: dict[str, float] = {line["strategy"]: line["exposure_s"] + HOUR for line in lines}
        return exposures["learned"] / exposures["greedy"]

    print("| Variant | Median | Best | Worst |\n|---|--:|--:|--:|")
    for name, cases in families(Path(trace), int(seed)):
        shares = [of_greedy(case) for case in cases]
        print(f"| {name} | {statistics.median(shares):.2f} | {min(shares):.2f} | {max(shares):.2f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:]) if 3 <= len(sys.argv) <= 5 else sys.exit(__doc__)
