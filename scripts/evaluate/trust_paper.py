"""Runs the procedure and the model comparison of Ma, Zhou, Hu and Wang (2021) beside Wardkeep's default.

Usage: trust_paper.py WARDKEEP DATA. Needs torch, scikit-learn and onnxruntime.
docs/figures.md describes the data folder.
A trial is 99 events and the 30 that follow. Every method learns from the same events and judges the same trials.
"""

import csv
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score
from sklearn.svm import OneClassSVM

WINDOW, AHEAD, BATCH = 99, 30, 100  # Table 2 and section 4.3
WIDTH = 24  # The paper gives none; this is Wardkeep's.
DRAWS = 200  # k of equation (5)
USERS = 10
NORMAL = "normal"

Events = NDArray[np.int64]
Floats = NDArray[np.floating]
Forecaster = Callable[[Events], Floats]
"""For each row of events, the probability of each class coming next."""


@dataclass
class Subject:
    """One log: normal events to learn from, and later trials, each with its kind."""

    training: Events
    trials: Events
    kinds: list[str]
    epochs: int


@dataclass
class Result:
    """What one method made of one subject's trials."""

    trust: Floats
    alarms: NDArray[np.bool_]
    theta: float = np.nan
    accuracy: tuple[float, float] = (np.nan, np.nan)


def stretches(events: Events, length: int) -> Events:
    return np.lib.stride_tricks.sliding_window_view(events, length).copy()


def numbered(names: list[str]) -> Events:
    return np.unique(names, return_inverse=True)[1]


def wardkeep(*arguments: str | Path) -> list[str]:
    return subprocess.check_output([sys.argv[1], "trust", *arguments, "-o", "json"], text=True).splitlines()


def windows_logs(folder: Path) -> Iterator[tuple[str, Subject]]:
    """The logs have no labels. Their last 30% is taken for normal, and anomalies are made from it."""
    names = ["security", "system"]
    logs = [[json.loads(line)["text"] for line in wardkeep("templates", folder / f"{name}.evtx")] for name in names]
    both = np.split(numbered(logs[0] + logs[1]), [len(logs[0])])
    random = np.random.default_rng(1)
    for name, events, other in zip(names, both, both[::-1], strict=True):
        cut = len(events) * 7 // 10
        normal = stretches(events[cut:], WINDOW + AHEAD)[::5]
        foreign, shuffled = normal.copy(), normal.copy()
        foreign[:, WINDOW:] = random.choice(stretches(other, AHEAD), len(normal))
        shuffled[:, WINDOW:] = random.permuted(normal[:, WINDOW:], axis=1)
        kinds = [kind for kind in (NORMAL, "foreign", "shuffled") for _ in normal]
        yield name, Subject(events[:cut], np.concatenate([normal, foreign, shuffled]), kinds, epochs=50)


def shell_users(folder: Path) -> Iterator[Subject]:
    """Each block of 100 commands after the first 50 has a label, and gives the trial that ends with it."""
    with (folder / "labels.csv").open() as file:
        labels = list(csv.DictReader(file))
    for user in (f"User{number + 1}" for number in range(USERS)):
        events, blocks = numbered((folder / user).read_text().split()), [row for row in labels if row["user"] == user]
        trials = np.stack([events[: 100 * (int(row["block"]) + 1)][-WINDOW - AHEAD :] for row in blocks])
        kinds = ["masquerade" if row["masquerade"] == "1" else NORMAL for row in blocks]
        yield Subject(events[:5000], trials, kinds, epochs=3)


def word(event: int) -> str:
    """A line for an event that masking leaves alone."""
    return "event" + str(event).translate(str.maketrans("0123456789", "ghijklmnop"))


def by_default(subject: Subject, folder: Path) -> tuple[Result, onnxruntime.InferenceSession]:
    """The verdict on the window that ends each trial, and the network behind it."""
    model, files = folder / "model.onnx", [folder / str(number) for number in range(len(subject.trials) + 1)]
    for file, events in zip(files, [subject.training, *subject.trials], strict=True):
        file.write_text("\n".join(map(word, events)))
    wardkeep("learn", files[0], "--model", model)
    rows = {row["file"]: row for row in map(json.loads, wardkeep("score", *files[1:], "--model", model))}.values()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    result = Result(np.array([row["score"] for row in rows]), np.array([row["state"] == "Untrusted" for row in rows]))
    return result, onnxruntime.InferenceSession(model, options)


def in_classes(subject: Subject, network: onnxruntime.InferenceSession) -> tuple[Subject, int]:
    """The subject with events numbered as the network's classes, of which 0 stands for unseen; and their number."""
    vocabulary = json.loads(network.get_modelmeta().custom_metadata_map["wardkeep.trust.profile"])["vocabulary"]
    classes = network.get_outputs()[0].shape[2]
    known = {shape: min(index + 1, classes - 1) for index, shape in enumerate(vocabulary)}
    of = np.vectorize(lambda event: known.get(word(event), 0))
    if not of(subject.training).all():
        sys.exit("masking or mining has changed the events")
    return Subject(of(subject.training), of(subject.trials), subject.kinds, subject.epochs), classes


def served(network: onnxruntime.InferenceSession) -> Forecaster:
    def forecast(windows: Events) -> Floats:
        empty = {it.name: np.zeros((1, len(windows), it.shape[2]), np.float32) for it in network.get_inputs()[1:]}
        return np.asarray(np.exp(network.run(["log_probabilities"], {"classes": windows.T.copy(), **empty})[0][-1]))

    return forecast


def trained(subject: Subject, classes: int, layers: int, bidirectional: bool) -> Forecaster:
    """Sections 3.3 and 4.3: one-hot windows with a stride of 1, each with the next event as its target."""
    torch.manual_seed(1)
    directions = 1 + bidirectional
    lstm = torch.nn.LSTM(classes, WIDTH, layers, batch_first=True, bidirectional=bidirectional)
    output = torch.nn.Linear(directions * WIDTH, classes)

    def logits(windows: torch.Tensor) -> torch.Tensor:
        _, (last, _) = lstm(torch.eye(classes)[windows])
        return output.forward(torch.cat(list(last[-directions:]), dim=1))

    optimiser = torch.optim.RMSprop([*lstm.parameters(), *output.parameters()])
    examples = torch.from_numpy(stretches(subject.training, WINDOW + 1))
    for _ in range(subject.epochs):
        for batch in examples[torch.randperm(len(examples))].split(BATCH):
            optimiser.zero_grad()
            torch.autograd.backward(torch.nn.functional.cross_entropy(logits(batch[:, :-1]), batch[:, -1]))
            optimiser.step()

    def forecast(windows: Events) -> Floats:
        with torch.no_grad():
            return np.asarray(logits(torch.from_numpy(windows)).softmax(dim=1))

    return forecast


def similarity(forecast: Forecaster, trials: Events) -> Floats:
    """Algorithm 1 and equations (2) and (3): the mean cosine between 30 free-running forecasts and what came."""
    windows, of_trial = np.unique(trials[:, :WINDOW], axis=0, return_inverse=True)
    total = np.zeros(len(trials), np.float32)
    for came in trials[:, WINDOW:].T:
        predicted = forecast(windows)
        total += predicted[of_trial, came] / np.linalg.norm(predicted, axis=1)[of_trial]
        windows = np.column_stack([windows[:, 1:], predicted.argmax(axis=1)])
    return total / AHEAD


def by_paper(subject: Subject, forecast: Forecaster) -> Result:
    """Equations (4) and (5): the alarm is any similarity below the mean of those in training."""

    def accuracy(rows: Events) -> float:
        return float(np.mean(forecast(rows[:, -WINDOW - 1 : -1].copy()).argmax(axis=1) == rows[:, -1]))

    learned = stretches(subject.training, WINDOW + AHEAD)
    theta = float(similarity(forecast, np.random.default_rng(1).choice(learned, DRAWS)).mean())
    normal, trust = subject.trials[np.array(subject.kinds) == NORMAL], similarity(forecast, subject.trials)
    return Result(trust, trust < theta, theta, (accuracy(learned[::5]), accuracy(normal)))


def by_svm(subject: Subject, classes: int) -> Result:
    """The paper gives the kernel and its gamma. The features are each event's share of the 30."""

    def shares(rows: Events) -> Floats:
        return np.stack([np.bincount(row, minlength=classes) / AHEAD for row in rows])

    svm = OneClassSVM(kernel="rbf", gamma=0.5).fit(shares(stretches(subject.training, AHEAD)[::3]))
    trust = svm.decision_function(shares(subject.trials[:, WINDOW:]))
    return Result(trust, trust < 0)


def methods(subject: Subject) -> Iterator[tuple[str, Result]]:
    with tempfile.TemporaryDirectory() as folder:
        default, network = by_default(subject, Path(folder))
    subject, classes = in_classes(subject, network)
    yield "Wardkeep's default", default
    yield "Paper, Wardkeep's network", by_paper(subject, served(network))
    yield "Paper, one layer", by_paper(subject, trained(subject, classes, 1, bidirectional=False))
    yield "Paper, three layers", by_paper(subject, trained(subject, classes, 3, bidirectional=False))
    yield "Paper, bidirectional", by_paper(subject, trained(subject, classes, 2, bidirectional=True))
    yield "One-class SVM", by_svm(subject, classes)


def report(title: str, subjects: list[Subject]) -> None:
    """Prints a table. Alarms are counted over all subjects, and the other figures are means over them."""
    results: dict[str, list[Result]] = defaultdict(list)
    for subject in subjects:
        for method, result in methods(subject):
            results[method].append(result)
    kinds = [np.array(subject.kinds) for subject in subjects]
    every = np.concatenate(kinds)
    counts = {str(kind): int(np.sum(every == kind)) for kind in dict.fromkeys([NORMAL, *every])}
    print(f"\n{title}: {sum(len(subject.training) for subject in subjects)} events learned; trials: {counts}\n")
    header = ["Method", "Accuracy in training", "Held out", "θ", *(f"Alarms, {kind}" for kind in counts), "AUC"]
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for method, found in results.items():
        means = np.mean([[*result.accuracy, result.theta] for result in found], axis=0)
        alarms = np.concatenate([result.alarms for result in found])
        labelled = [(kind == NORMAL, it.trust) for kind, it in zip(kinds, found, strict=True) if any(kind != NORMAL)]
        cells = [method, *("" if np.isnan(mean) else f"{mean:.2f}" for mean in means)]
        cells += [f"{alarms[every == kind].mean():.0%}" for kind in counts]
        print("|", " | ".join(cells), f"| {np.mean([roc_auc_score(*pair) for pair in labelled]):.2f} |", flush=True)


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    data = Path(sys.argv[2])
    for name, subject in windows_logs(data / "windows"):
        report(f"Windows {name} log, with synthetic anomalies", [subject])
    report(f"Shell commands of {USERS} users", list(shell_users(data / "masquerade")))


if __name__ == "__main__":
    main()
