"""Times `wardkeep trust learn` beside PyTorch, which trains a network of the same shape for as many batches.

Usage: training.py WARDKEEP DATA. docs/speed.md describes the method.
"""

import json
import subprocess
import tempfile
import time
from pathlib import Path

import torch
from measure import arguments, best, header, interleaved, long_log, process, row, short_logs, write

# As in src/trust/lstm.
WIDTH, LAYERS, LANES, STEPS, MAX_CLASSES = 24, 2, 16, 24, 128
RATE, CLIP = 0.02, 1.0

PROFILE = 9000


def pytorch(events: list[int], classes: int, batches: int) -> float:
    """The time of the training steps alone: the batches are ready, and nothing is held out, calibrated or saved."""
    torch.manual_seed(1)
    embedding, output = torch.nn.Embedding(classes, WIDTH), torch.nn.Linear(WIDTH, classes)
    lstm = torch.nn.LSTM(WIDTH, WIDTH, LAYERS)
    weights = [*embedding.parameters(), *lstm.parameters(), *output.parameters()]
    adam = torch.optim.Adam(weights, lr=RATE, fused=True)
    places = torch.arange(batches * STEPS + 1)[:, None] + torch.arange(LANES) * len(events) // LANES
    tape, state = torch.tensor(events).clamp(max=classes - 1)[places % len(events)], None

    start = time.process_time()
    for at in range(0, batches * STEPS, STEPS):
        outputs, state = lstm(embedding(tape[at : at + STEPS]), state)
        loss = torch.nn.functional.cross_entropy(output(outputs).flatten(0, 1), tape[at + 1 : at + STEPS + 1].flatten())
        adam.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, CLIP, foreach=True)
        adam.step()
        state = tuple(part.detach() for part in state)
    return time.process_time() - start


def compare(wardkeep: str, name: str, lines: list[bytes]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        log = write(Path(folder, "input.log"), lines)
        learn: list[str | Path] = [wardkeep, "trust", "learn", log, "--model", Path(folder, "model.onnx"), "-o", "json"]
        learned = json.loads(subprocess.check_output(learn))
        classes, batches = min(learned["templates"] + 1, MAX_CLASSES), learned["batches"]
        mined = subprocess.check_output([wardkeep, "trust", "templates", log, "-o", "json"])
        events = [json.loads(line)["template"] for line in mined.splitlines()]
        peer, ours = best(lambda: pytorch(events, classes, batches), lambda: process(*learn))
    row(name, f"{len(lines):,}", str(classes), str(batches), f"{peer:.2f}", f"{ours:.2f} ({peer / ours:.1f}×)")


def main(wardkeep: str, data: Path) -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    logs, hdfs = short_logs(data), long_log(data)
    print("\nSeconds, and the ratio to PyTorch:")
    header("Input", "Lines", "Classes", "Batches", "PyTorch", "`trust learn`")
    compare(wardkeep, "HDFS, raw", hdfs)
    compare(wardkeep, "HDFS, its start", hdfs[:PROFILE])
    compare(wardkeep, "The short logs, interleaved", interleaved(logs)[:PROFILE])
    for name, lines in logs.items():
        compare(wardkeep, name, lines)


if __name__ == "__main__":
    main(*arguments(__doc__))
