"""What the benchmarks share: their input, and CPU time on one core."""

import gzip
import os
import resource
import subprocess
import sys
import time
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


def short_logs(data: Path, kind: str = "log") -> dict[str, list[bytes]]:
    logs = {path.stem: path.read_bytes().splitlines() for path in sorted(data.glob(f"templates/*.{kind}"))}
    return logs or sys.exit(f"error: {data}/templates holds no .{kind} file")


def interleaved(logs: dict[str, list[bytes]]) -> list[bytes]:
    return [line for lines in zip(*logs.values(), strict=False) for line in lines]


def long_log(data: Path) -> list[bytes]:
    return gzip.decompress(real(data / "hdfs-raw/HDFS.log.gz").read_bytes()).splitlines()


def real(path: Path) -> Path:
    return path if path.exists() else sys.exit(f"error: {path} is missing")


def write(path: Path, lines: Iterable[bytes]) -> Path:
    with path.open("wb") as file:
        file.writelines(line + b"\n" for line in lines)
    return path


def process(*command: str | Path) -> float:
    """The user and system time of a whole process, in seconds."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=False)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode != 0:
        sys.exit(done.stderr.decode())
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def inner(work: Callable[[], object]) -> float:
    """The CPU time of `work` in this process, in seconds."""
    start = time.process_time()
    work()
    return time.process_time() - start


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
