"""Times the start of each kind of command, and each offline command on an input and on ten times as much.

Usage: scaling.py WARDKEEP DATA. docs/speed.md describes the method.
"""

import contextlib
import itertools
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import synthetic
from measure import RUNS, arguments, header, long_log, row, write

NODES = 100
# A child's peak memory starts at its parent's, so a parent far smaller than this script starts the command.
PARENT = """
import os, sys
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, used = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
sys.exit(status != 0)
"""

# Each reads the file `input`. One that needs a model follows the one that writes it.
STREAM = ["trust templates input -o json", "trust learn input --model model", "trust score input --model model -o json"]
KEYED = [f"{command} --session-key blk_-?[0-9]+" for command in STREAM[1:]]
SESSIONS = [f"{command} --format sessions" for command in STREAM[1:]]
AUDIT = ["access replay input -o json", "report input --html -"]
TABLE = ["access train input --label label --model model", "access predict input --model model -o json"]
SERIES = [
    "forecast fit input --model model --risky-above latency=60",
    "forecast predict input --model model --steps 5 -o json",
]
TRACE = [
    "placement simulate --nodes nodes --pods input --strategy learned -o json",
    "placement train --nodes nodes --pods input --steps 1 --model model",
]

type Input = Callable[[int], Iterable[bytes]]


def cost(wardkeep: str, command: str, runs: int) -> tuple[float, float]:
    """The least CPU time in seconds, and the peak memory of that run in MiB."""

    def once() -> tuple[float, float]:
        words = [sys.executable, "-ISc", PARENT, wardkeep, *command.split()]
        done = subprocess.run(words, capture_output=True, check=False)
        seconds, memory = done.stdout.split() if done.returncode == 0 else sys.exit(done.stderr.decode())
        return float(seconds), float(memory)

    return min(once() for _ in range(runs))


def costs(wardkeep: str, lines: Iterable[bytes], commands: list[str], runs: int = RUNS) -> list[tuple[float, float]]:
    write(Path("input"), lines)
    return [cost(wardkeep, command, runs) for command in commands]


def title(command: str) -> str:
    words = itertools.takewhile(lambda word: word not in ("input", "--nodes"), command.split())
    return f"`{' '.join(words)}`"


def blocks(log: list[bytes], lines: int) -> Iterable[bytes]:
    """The HDFS log over and over, each time with other blocks."""
    text = b"\n".join(log[:lines])
    rounds = (re.sub(rb"blk_-?", b"blk_%d" % turn, text).splitlines() for turn in itertools.count())
    return itertools.islice(itertools.chain.from_iterable(rounds), lines)


def main(wardkeep: str, data: Path) -> None:
    wardkeep = str(Path(wardkeep).resolve())
    hdfs, pods = partial(blocks, long_log(data)), partial(synthetic.pods, nodes=NODES)
    cases: list[tuple[str, Input, int, list[str]]] = [
        ("lines of HDFS", hdfs, 50_000, STREAM),
        ("lines, a template for every five", lambda lines: synthetic.statements(lines, lines // 5), 20_000, STREAM),
        ("lines of HDFS, by block", hdfs, 50_000, KEYED),
        ("sessions, hardly two alike", synthetic.sessions, 4_000, SESSIONS),
        ("audit events", synthetic.audit, 10_000, AUDIT),
        ("rows of 20 columns", synthetic.table, 5_000, TABLE),
        ("rows of 4 signals", synthetic.series, 10_000, SERIES),
        (f"pods on {NODES} nodes", pods, 5_000, TRACE),
    ]
    starts: list[tuple[Input, list[str]]] = [
        (hdfs, ["--version", *STREAM]),
        (synthetic.audit, AUDIT),
        (synthetic.table, TABLE),
        (synthetic.series, SERIES),
        (pods, TRACE[:1]),
    ]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write(Path("nodes"), synthetic.nodes(NODES))
        header("Command", "Input", "Seconds", "On ten times as much", "MiB", "On ten times as much")
        for name, make, size, commands in cases:
            small, large = (costs(wardkeep, make(it), commands) for it in (size, 10 * size))
            for command, (seconds, memory), (longer, more) in zip(commands, small, large, strict=True):
                times = f"{seconds:.3f}", f"{longer:.2f} ({longer / seconds:.1f}×)"
                row(title(command), f"{size:,} {name}", *times, f"{memory:.0f}", f"{more:.0f}")

        header("Start-up, on 100 lines", "Milliseconds", "MiB")
        for make, commands in starts:
            for command, (seconds, memory) in zip(
                commands, costs(wardkeep, make(100), commands, 3 * RUNS), strict=True
            ):
                row(title(command), f"{1000 * seconds:.1f}", f"{memory:.0f}")


if __name__ == "__main__":
    main(*arguments(__doc__))
