"""Times `wardkeep access train` and `predict` beside XGBoost and scikit-learn, and compares what they learn.

Usage: trees.py WARDKEEP DATA. docs/speed.md describes the method.
"""

import json
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import synthetic
from measure import arguments, best, header, inner, process, real, row, write
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import accuracy_score, roc_auc_score
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

# As in src/access/table.rs. scikit-learn's trees cannot sample rows.
TREES, DEPTH, RATE, SAMPLE = 150, 4, 0.1, 0.8
PEERS: dict[str, Callable[[], Any]] = {
    "XGBoost": partial(XGBClassifier, n_estimators=TREES, max_depth=DEPTH, learning_rate=RATE, subsample=SAMPLE),
    "scikit-learn": partial(
        HistGradientBoostingClassifier, max_iter=TREES, max_depth=DEPTH, learning_rate=RATE, early_stopping=False
    ),
}


def load(table: Path) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    rows = np.loadtxt(table, delimiter=",", skiprows=1, dtype=np.float32)
    return rows[:, :-1], rows[:, -1]


def compare(wardkeep: str, name: str, lines: list[bytes]) -> None:
    """Each learns from every other row, and predicts the rest. The last column is the label."""
    with tempfile.TemporaryDirectory() as folder:
        known, new = (write(Path(folder, f"{half}.csv"), [lines[0], *lines[half::2]]) for half in (1, 2))
        label, model = lines[0].decode().split(",")[-1], f"--model={folder}/model"
        train: list[str | Path] = [wardkeep, "access", "train", known, "--label", label, model]
        predict: list[str | Path] = [wardkeep, "access", "predict", new, model, "-o", "json"]
        peers = [make() for make in PEERS.values()]

        def fit(peer: Any) -> float:
            return inner(lambda: peer.fit(*load(known)))

        def apply(peer: Any) -> float:
            return inner(lambda: peer.predict_proba(load(new)[0]))

        training = best(partial(process, *train), *(partial(fit, peer) for peer in peers))
        predicting = best(partial(process, *predict), *(partial(apply, peer) for peer in peers))
        ours = np.array([json.loads(line)["probability"] for line in subprocess.check_output(predict).splitlines()])
        features, labels = load(new)
    answers = [ours, *(peer.predict_proba(features)[:, 1] for peer in peers)]
    titles = [f"{name}, {len(labels):,} × {features.shape[1]}", *("" for _ in peers)]
    for title, who, *seconds, chances in zip(titles, ["Wardkeep", *PEERS], training, predicting, answers, strict=True):
        quality = accuracy_score(labels, chances >= 0.5), roc_auc_score(labels, chances)
        row(title, who, *(f"{it:.3f}" for it in (*seconds, *quality)))


def main(wardkeep: str, data: Path) -> None:
    header("Table, rows × columns", "Trees", "Seconds to train", "To predict", "Accuracy", "AUC")
    compare(wardkeep, "CERT insiders", real(data / "insiders/users.csv").read_bytes().splitlines())
    compare(wardkeep, "Synthetic", list(synthetic.table(100_000)))
    compare(wardkeep, "Synthetic", list(synthetic.table(10_000, columns=200)))


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*arguments(__doc__))
