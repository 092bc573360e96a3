"""Times `wardkeep trust templates` and `trust score` beside Drain3.

Usage: mining.py WARDKEEP DATA. docs/speed.md describes the method.
"""

import json
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import synthetic
from drain3 import TemplateMiner
from drain3.masking import MaskingInstruction
from drain3.template_miner_config import TemplateMinerConfig
from measure import arguments, best, header, inner, interleaved, long_log, process, row, short_logs, write

REPEATS, LINES = 50, 100_000
MASKS = {"IP": r"\b\d{1,3}(?:\.\d{1,3}){3}\b", "HEX": r"\b0x[0-9a-fA-F]+\b", "NUM": r"(?<![A-Za-z0-9])-?\d+\b"}

type Unwrap = Callable[[str], str]

# How a user of Drain3 gets at the message in each form.
FORMS: dict[str, tuple[Callable[[list[bytes]], Iterable[bytes]], Unwrap]] = {
    "CRI": (synthetic.cri, lambda record: record.split(" ", 3)[3]),
    "Docker": (synthetic.docker, lambda record: json.loads(record)["log"]),
    "journal": (synthetic.journal, lambda record: json.loads(record)["MESSAGE"]),
}


def drain3(records: list[str], unwrap: Unwrap | None) -> float:
    """The time of mining alone: Python has started, the lines are in memory, and nothing is printed."""
    config = TemplateMinerConfig()
    config.masking_instructions = [MaskingInstruction(pattern, name) for name, pattern in MASKS.items()]
    miner = TemplateMiner(config=config)

    def mine() -> None:
        for line in map(unwrap, records) if unwrap else records:
            miner.add_log_message(line)

    return inner(mine)


def compare(wardkeep: str, lines: list[bytes], unwrap: Unwrap | None = None) -> list[float]:
    """The seconds that Drain3 takes to mine, and Wardkeep to mine and to score."""
    texts = [line.decode(errors="replace") for line in lines]
    with tempfile.TemporaryDirectory() as folder:
        log, model = write(Path(folder, "whole.log"), lines), Path(folder, "model.onnx")
        process(wardkeep, "trust", "learn", write(Path(folder, "half.log"), lines[: len(lines) // 2]), "--model", model)
        return best(
            lambda: drain3(texts, unwrap),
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

    def measure(name: str, log: Iterable[bytes], unwrap: Unwrap | None = None) -> None:
        lines = list(log)
        report(name, len(lines), compare(wardkeep, lines, unwrap))

    print("Thousands of lines a second, and the ratio to Drain3:")
    header("Input", "Lines", "Drain3", "`trust templates`", "`trust score`")
    measure("HDFS, raw", hdfs)
    for name, lines in logs.items():
        measure(f"{name}, {REPEATS} times over", REPEATS * lines)
    measure("Their messages alone, interleaved, 5 times over", 5 * interleaved(short_logs(data, "messages")))
    for name, (wrap, unwrap) in FORMS.items():
        measure(f"HDFS in the {name} form", wrap(hdfs[:LINES]), unwrap)
    measure("HDFS, 20 lines in each", synthetic.joined(hdfs, 20))
    measure("A service's JSON (synthetic)", synthetic.service(LINES))
    measure("2,000 templates (synthetic)", synthetic.statements(20_000, 2_000))
    measure("HDFS, its start", hdfs[:20_000])
    each = [compare(wardkeep, lines) for lines in logs.values()]
    total = [sum(times) for times in zip(*each, strict=True)]
    report(f"The {len(logs)} short logs, a process for each", sum(map(len, logs.values())), total)
    [start] = best(lambda: process(sys.executable, "-c", "import drain3"))
    print(f"\nNot counted: the {start * 1000:.0f} ms that Python takes to start and import Drain3.")


if __name__ == "__main__":
    main(*arguments(__doc__))
