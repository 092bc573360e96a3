"""Writes pods' log files as a container runtime would, at a steady rate, until it is stopped.

Usage: replay.py DATA LOG_DIR LINES_A_SECOND. The pods of Deployment app-N all replay one stretch of one short log.
"""

import itertools
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from measure import short_logs

TICK = 0.1


def script(logs: list[list[bytes]], file: Path) -> Iterator[bytes]:
    """Workloads that share a log leave out more and more of its start, so that no two have the same model."""
    turn, log = divmod(int(file.parent.parent.name.split("-")[1]), len(logs))
    return itertools.cycle(logs[log][20 * turn :])


def main(data: str, log_dir: str, rate: str) -> None:
    logs = list(short_logs(Path(data)).values())
    files = sorted(Path(log_dir).glob("*_app-*/main/0.log"))
    pods = itertools.cycle([(file.open("ab", buffering=0), script(logs, file)) for file in files])
    start, written = time.monotonic(), 0
    while True:
        due = int((time.monotonic() - start) * int(rate))
        for file, lines in itertools.islice(pods, due - written):
            file.write(f"{datetime.now(UTC):%FT%T.%f}000Z stdout F ".encode() + next(lines) + b"\n")
        written = due
        time.sleep(TICK)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
