"""Measures the operator at a tenth of the full size, at full size with few Secrets, and with all of them."""

import json
import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

import objects
import plane
import populate
from claims import header, judge, row
from commands import run
from objects import BLOCKS, IDENTITIES, Workload
from replica import Replica, govern

REST = 60
REVIEWS_A_SECOND = 200
TRAINED = 100


@dataclass
class Figures:
    ready_seconds: float
    ready_cpu: float
    peak_mib: float
    rest_mib: float
    rest_share: float
    rest_writes: list[str]
    stored_mib: float
    status_seconds: float


def forecasts() -> tuple[int, int]:
    forecast = plane.call("GET", plane.POLICY)["status"]["forecast"]
    return forecast["alarms"], forecast["unknown"]


def rest(replica: Replica) -> tuple[float, list[str]]:
    """Its share of a core, and its writes but for the Lease, in a minute in which no forecast changed its state."""
    for _ in range(5):
        before = forecasts()
        # A forecast that changed just now is stored within this time.
        time.sleep(15)
        cpu, written = replica.cpu(), len(plane.writes())
        time.sleep(REST)
        share, writes = (replica.cpu() - cpu) / REST, plane.writes()[written:]
        if forecasts() == before:
            break
    if not any("leases/" in it for it in writes):
        sys.exit("error: the audit log does not even show the Lease")
    return share, [it for it in writes if "leases/" not in it]


def measure(stack: ExitStack, blocks: int) -> tuple[Replica, Figures]:
    replica = Replica(stack)
    replica.hear_agents(blocks)
    share, writes = rest(replica)
    status = min(run("wardkeep status -A").seconds for _ in range(3))
    start, memory = (replica.ready_seconds, replica.ready_cpu), (replica.mib("VmHWM"), replica.mib("VmRSS"))
    return replica, Figures(*start, *memory, share, writes, plane.stored_mib(), status)


def p99_ms(replica: Replica, goes_on: Callable[[int], bool]) -> float:
    """Of reviews that depart from a habit, sent at a steady rate. `goes_on` is asked each second."""
    identities = random.Random(1).sample(range(BLOCKS * IDENTITIES), 10 * REVIEWS_A_SECOND)
    reviews = [json.dumps(objects.review(identity, "stray")).encode() for identity in identities]
    times: list[float] = []
    with replica.gate() as ask:
        while goes_on(len(times) // REVIEWS_A_SECOND):
            for _ in range(REVIEWS_A_SECOND):
                times.append(ask(reviews[len(times) % len(reviews)]))
                time.sleep(1 / REVIEWS_A_SECOND)
    return 1000 * statistics.quantiles(times, n=100)[-1]


def set_apart(replica: Replica) -> None:
    """Gives the operator and this program one core, and another to what would run on other machines."""
    elsewhere, own = sorted(os.sched_getaffinity(0))[:2]
    cores = dict.fromkeys(
        [*map(int, os.environ["CONTROL_PLANE"].split()), *(it.pid for it in replica.processes)], elsewhere
    )
    for pid, core in (cores | {replica.pid: own, os.getpid(): own}).items():
        subprocess.run(f"taskset --all-tasks --pid --cpu-list {core} {pid}".split(), check=True, capture_output=True)


def train(replica: Replica) -> tuple[float, float, float]:
    """Admission's p99 at rest and while profiles whose models were deleted train, and the seconds that they took."""

    def trained() -> float:
        return replica.metric('wardkeep_trust_trainings_total{outcome="ok"}')

    govern({"trust": {"learnFor": "1s"}})
    set_apart(replica)
    calm = p99_ms(replica, lambda second: second < 30)
    single = [it for it in map(Workload, range(2 * TRAINED)) if len(it.images) == 1]
    plane.each(plane.delete, [populate.models_of(it)[0] for it in single[:TRAINED]])
    started = time.monotonic()
    busy = p99_ms(replica, lambda second: trained() < TRAINED and second < 1800)
    if trained() < TRAINED:
        sys.exit("error: the profiles were not all trained")
    return calm, busy, time.monotonic() - started


def report(sizes: dict[str, Figures]) -> None:
    header("", *sizes)
    row("Ready after", *(f"{it.ready_seconds:.1f} s" for it in sizes.values()))
    row("CPU time until then", *(f"{it.ready_cpu:.1f} s" for it in sizes.values()))
    row("Peak resident", *(f"{it.peak_mib:.0f} MiB" for it in sizes.values()))
    row("Resident at rest", *(f"{it.rest_mib:.0f} MiB" for it in sizes.values()))
    row("Share of a core at rest", *(f"{it.rest_share:.1%}" for it in sizes.values()))
    row("Writes at rest, but for the Lease", *(len(it.rest_writes) for it in sizes.values()))
    row("Stored", *(f"{it.stored_mib:.0f} MiB" for it in sizes.values()))
    row("`status`", *(f"{it.status_seconds:.2f} s" for it in sizes.values()))


def main() -> None:
    populate.grow(0, 1)
    populate.add_secrets(0)
    with ExitStack() as stack:
        _, tenth = measure(stack, 1)
    first_peak = populate.grow(1, BLOCKS)
    with ExitStack() as stack:
        _, few = measure(stack, BLOCKS)
    for block in range(1, BLOCKS):
        populate.add_secrets(block)
    with ExitStack() as stack:
        replica, full = measure(stack, BLOCKS)
        report({"A tenth": tenth, "Full, but 3,000 Secrets": few, "Full": full})
        calm, busy, seconds = train(replica)
        peak = max(first_peak, replica.mib("VmHWM"))
    print(f"\nAdmission p99: {calm:.2f} ms, and {busy:.2f} ms while {TRAINED} profiles trained, for {seconds:.0f} s.")
    print(f"Peak resident with that, or with making the profiles and learning the identities: {peak:.0f} MiB.")
    linear = ["ready_seconds", "ready_cpu", "peak_mib", "rest_share"]
    judge(
        [
            ("Ready within 15 s", full.ready_seconds < 15),
            ("under 200 MiB", peak < 200),
            ("ten times the Secrets add under a tenth to memory", full.peak_mib < 1.1 * few.peak_mib),
            (f"at rest it writes only its Lease {full.rest_writes[:5] or ''}", not full.rest_writes),
            ("stored state is under 150 MiB", full.stored_mib < 150),
            ("training at most doubles admission's p99", busy <= 2 * calm),
            ("status takes under 1 s", full.status_seconds < 1),
            *((f"{it} grows at most tenfold", getattr(full, it) <= BLOCKS * getattr(tenth, it)) for it in linear),
        ]
    )


if __name__ == "__main__":
    main()
