"""What the benchmarks share: their input, and CPU time on one core."""

import gzip
import os
import resource
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

RUNS = int(os.environ.get("BENCH_RUNS", "3"))

type Measure = Callable[[], float]


def arguments(usage: str | None) -> tuple[str, Path]:
    """The binary and the data folder. From here on, this process and its children stay on one core."""
    if len(sys.argv) != 3:
        sys.exit(usage)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    return sys.argv[1], Path(sys.argv[2])


def short_logs(data: Path) -> dict[str, list[bytes]]:
    logs = {path.stem: path.read_bytes().splitlines() for path in sorted(data.glob("templates/*.log"))}
    return logs or sys.exit(f"error: {data}/templates holds no .log file")


def long_log(data: Path) -> list[bytes]:
    path = data / "hdfs-raw/HDFS.log.gz"
    return gzip.decompress(path.read_bytes()).splitlines() if path.exists() else sys.exit(f"error: {path} is missing")


def write(path: Path, lines: Iterable[bytes]) -> Path:
    with path.open("wb") as file:
        file.writelines(line + b"\n" for line in lines)
    return path


def process(*command: str | Path) -> float:
    """The user and system time of a whole process, in seconds."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def best(*measures: Measure) -> list[float]:
    """Each one's shortest time. They take turns, so that a busy spell on the machine falls on all of them."""
    rounds = [[measure() for measure in measures] for _ in range(RUNS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def header(*names: str) -> None:
    print()
    row(*names)
    print("|---" + "|--:" * (len(names) - 1) + "|")


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)
