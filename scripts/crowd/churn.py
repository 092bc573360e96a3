"""Rolls out, replaces and retrains the workloads of a full-size cluster for an hour, and watches the operator."""

import itertools
import json
import random
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack

import objects
import plane
import populate
from claims import header, judge, row
from objects import BLOCKS, IDENTITIES, NODES, WORKLOADS, Json, Workload
from replica import Replica, govern, until

MINUTES = 60
# In each step one workload rolls out, and the gate judges some requests.
STEP, REVIEWS = 5, 25
# In one step of so many the workload gives way to a new one, which has to be learned, and a node comes or goes.
REPLACED_EVERY = 6
# Real agents report every two seconds, which only costs more CPU time.
REPORT_EVERY = 6


def pods(workload: Workload, revision: int) -> list[Json]:
    return [workload.pod(replica, revision, {}) for replica in range(workload.replicas)]


def step(count: int, workload: Workload, ask: Callable[[bytes], float]) -> None:
    if count % REPLACED_EVERY:
        new, old = pods(workload, 1), pods(workload, 0)
    else:
        heir = Workload(workload.number, generation=1)
        new = [heir.account(), heir.deployment({}), *pods(heir, 0)]
        old = [workload.deployment({}), *pods(workload, 0), workload.account()]
        spare = BLOCKS * NODES + count // REPLACED_EVERY
        new.append(objects.node(spare))
        old += [objects.node(spare - 1)] if count else []
    for it in new:
        plane.create(it)
    for it in old:
        plane.delete(it)
    for identity in random.Random(count).sample(range(BLOCKS * IDENTITIES), REVIEWS):
        ask(json.dumps(objects.review(identity, "stray" if identity % 10 == 0 else None)).encode())


def stored_objects() -> int:
    """Workloads' profiles, and models."""
    names = ["/apis/wardkeep.dev/v1alpha1/trustprofiles", f"/api/v1/namespaces/{objects.HOME}/configmaps"]
    kinds = ("deployment-", "wardkeep-model-")
    found = (it for name in names for it in plane.call("GET", name, accept=plane.METADATA_LIST)["items"])
    return sum(it["metadata"]["name"].startswith(kinds) for it in found)


def churn(replica: Replica) -> list[float]:
    """Returns the heap's size in MiB after each step."""
    order = random.Random(1).sample(range(BLOCKS * WORKLOADS), BLOCKS * WORKLOADS)
    heaps: list[float] = []
    header("Minute", "Steps", "Resident", "Of that, heap", "CPU time", "Models trained")
    started, shown = time.monotonic(), 0
    for count in itertools.takewhile(lambda _: time.monotonic() < started + 60 * MINUTES, itertools.count()):
        with replica.gate() as ask:
            step(count, Workload(order[count]), ask)
        heaps.append(replica.mib("RssAnon"))
        time.sleep(max(0, started + (count + 1) * STEP - time.monotonic()))
        if (minute := int(time.monotonic() - started) // 300 * 5) > shown:
            shown, trained = minute, replica.metric('wardkeep_trust_trainings_total{outcome="ok"}')
            memory = (f"{replica.mib(it):.0f} MiB" for it in ("VmRSS", "RssAnon"))
            row(minute, count + 1, *memory, f"{replica.cpu():.0f} s", f"{trained:.0f}")
    return heaps


def watch() -> None:
    with ExitStack() as stack:
        replica = Replica(stack)
        replica.hear_agents(BLOCKS, REPORT_EVERY)
        govern({"trust": {"learnFor": "10s"}})
        count, stored = stored_objects(), plane.stored_mib()
        heaps = churn(replica)
        until("every workload is Trusted again", lambda: replica.trusted() == BLOCKS * (WORKLOADS + NODES))
        count_after, stored_after, peak = stored_objects(), plane.stored_mib(), replica.mib("VmHWM")
    sixth = len(heaps) // 6
    early, late = statistics.median(heaps[sixth : 2 * sixth]), statistics.median(heaps[-sixth:])
    print(
        f"\nMedian heap: {early:.0f} MiB in the second ten minutes, {late:.0f} MiB in the last. Peak: {peak:.0f} MiB."
    )
    print(f"Profiles and models: {count}, then {count_after}. Stored: {stored:.1f} MiB, then {stored_after:.1f} MiB.")
    judge(
        [
            ("the heap grows by under 5%", late < 1.05 * early),
            ("it stays under 200 MiB", peak < 200),
            ("no profile or model is left behind", count_after == count),
            ("stored state grows by under 5%", stored_after < 1.05 * stored),
        ]
    )


if __name__ == "__main__":
    populate.grow(0, BLOCKS)
    watch()
