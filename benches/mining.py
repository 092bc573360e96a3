"""Times `wardkeep trust templates` and `trust score` beside Drain3.

Usage: mining.py WARDKEEP DATA. docs/speed.md describes the method.
"""

import sys
import tempfile
import time
from pathlib import Path

from drain3 import TemplateMiner
from drain3.masking import MaskingInstruction
from drain3.template_miner_config import TemplateMinerConfig
from measure import arguments, best, header, long_log, process, row, short_logs, write

REPEATS = 50
MASKS = {"IP": r"\b\d{1,3}(?:\.\d{1,3}){3}\b", "HEX": r"\b0x[0-9a-fA-F]+\b", "NUM": r"(?<![A-Za-z0-9])-?\d+\b"}


def drain3(lines: list[str]) -> float:
    """The time of mining alone: Python has started, the lines are in memory, and nothing is printed."""
    config = TemplateMinerConfig()
    config.masking_instructions = [MaskingInstruction(pattern, name) for name, pattern in MASKS.items()]
    miner = TemplateMiner(config=config)
    start = time.process_time()
    for line in lines:
        miner.add_log_message(line)
    return time.process_time() - start


def compare(wardkeep: str, lines: list[bytes]) -> list[float]:
    """The seconds that Drain3 takes to mine, and Wardkeep to mine and to score."""
    texts = [line.decode(errors="replace") for line in lines]
    with tempfile.TemporaryDirectory() as folder:
        log, model = write(Path(folder, "whole.log"), lines), Path(folder, "model.onnx")
        process(wardkeep, "trust", "learn", write(Path(folder, "half.log"), lines[: len(lines) // 2]), "--model", model)
        return best(
            lambda: drain3(texts),
            lambda: process(wardkeep, "trust", "templates", log, "-o", "json"),
            lambda: process(wardkeep, "trust", "score", log, "--model", model, "-o", "json"),
        )


def report(name: str, lines: int, seconds: list[float]) -> None:
    peer, *ours = seconds
    row(
        name,
        f"{lines:,}",
        f"{lines / peer / 1000:,.0f}",
        *(f"{lines / it / 1000:,.0f} ({peer / it:.1f}×)" for it in ours),
    )


def main(wardkeep: str, data: Path) -> None:
    logs, hdfs = short_logs(data), long_log(data)
    print("Thousands of lines a second")
    header("Input", "Lines", "Drain3", "`trust templates`", "`trust score`")
    report("HDFS, raw", len(hdfs), compare(wardkeep, hdfs))
    for name, lines in logs.items():
        report(f"{name}, {REPEATS} times over", REPEATS * len(lines), compare(wardkeep, REPEATS * lines))
    each = [compare(wardkeep, lines) for lines in logs.values()]
    total = [sum(times) for times in zip(*each, strict=True)]
    report(f"The {len(logs)} short logs, a process for each", sum(map(len, logs.values())), total)
    [start] = best(lambda: process(sys.executable, "-c", "import drain3"))
    print(f"\nNot counted: the {start * 1000:.0f} ms that Python takes to start and import Drain3.")


if __name__ == "__main__":
    main(*arguments(__doc__))
