"""Cross-validates `wardkeep access train` and `predict` beside XGBoost, on the same five folds.

Usage: access_insiders.py WARDKEEP TABLE.csv, where the last column is the label. Needs xgboost and scikit-learn.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics
from sklearn.model_selection import StratifiedKFold
from xgboost import XGBClassifier


def by_wardkeep(binary: str, header: str, train: NDArray[np.float64], test: NDArray[np.float64]) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        table, model = Path(folder, "table.csv"), Path(folder, "model.onnx")

        def run(command: str, rows: NDArray[np.float64], *options: str) -> bytes:
            np.savetxt(table, rows, delimiter=",", header=header, comments="")
            return subprocess.check_output([binary, "access", command, table, "--model", model, *options])

        run("train", train, "--label", header.split(",")[-1])
        return [json.loads(line)["probability"] for line in run("predict", test, "-o", "json").splitlines()]


def main(binary: str, table: str) -> None:
    header = Path(table).read_text().splitlines()[0]
    rows = np.loadtxt(table, delimiter=",", skiprows=1)
    features, labels = rows[:, :-1], rows[:, -1]
    ours, theirs = np.zeros(len(rows)), np.zeros(len(rows))
    for train, test in StratifiedKFold(5, shuffle=True, random_state=1).split(features, labels):
        ours[test] = by_wardkeep(binary, header, rows[train], rows[test])
        theirs[test] = XGBClassifier(n_jobs=1).fit(features[train], labels[train]).predict_proba(features[test])[:, 1]

    print("| | Accuracy | Precision | Recall | F1 | AUC |\n|---|--:|--:|--:|--:|--:|")
    measures = [metrics.accuracy_score, metrics.precision_score, metrics.recall_score, metrics.f1_score]
    for name, probabilities in [("Wardkeep", ours), ("XGBoost", theirs)]:
        figures = [measure(labels, probabilities >= 0.5) for measure in measures]
        figures.append(metrics.roc_auc_score(labels, probabilities))
        print(f"| {name} |", *(f"{figure:.3f} |" for figure in figures))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
