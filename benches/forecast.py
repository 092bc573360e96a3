"""Checks every solver against pymdptoolbox, and times solving and the whole fit beside it and scikit-learn.

Usage: forecast.py WARDKEEP FORECAST_PAPER, the second being the built example. docs/speed.md describes the method.
"""

import contextlib
import io
import itertools
import json
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from mdptoolbox import mdp
from measure import RUNS, arguments, best, header, inner, process, row
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

# As in examples/forecast_paper.rs and src/forecast.
BINS = np.array([5, 5, 4, 4, 4, 4, 8])
WEIGHTS = np.array([1000.0, 1000, 1000, 1000, 2000, 2000, 3000])
CLUSTERS, DISCOUNT, ACTION_WEIGHT, EPSILON = 1000, 0.1, 1500, 0.01

type Array = NDArray[Any]
type Json = dict[str, Any]

SOLVERS: dict[str, Callable[[Any, Array, float], Any]] = {
    "value": mdp.ValueIteration,
    "policy": mdp.PolicyIteration,
    "modified-policy": mdp.PolicyIterationModified,
    "relative-value": lambda moves, rewards, _: mdp.RelativeValueIteration(moves, rewards),
    "gauss-seidel": mdp.ValueIterationGS,
}


def matrices(choices: list[list[Json]]) -> tuple[Array, Array]:
    moves = np.zeros((2, len(choices), len(choices)))
    for state, pair in enumerate(choices):
        for action, choice in enumerate(pair):
            for to, chance in [(state, choice["stay"]), *choice["leave"]]:
                moves[action, state, to] = chance
    return moves, np.array([[choice["reward"] for choice in pair] for pair in choices])


def solve(name: str, moves: Any, rewards: Array, discount: float) -> tuple[Any, float]:
    """The solved peer, and the time of its `run` alone: its constructor also validates the matrices."""
    with contextlib.redirect_stdout(io.StringIO()):
        peer = SOLVERS[name](moves, rewards, discount)
        start = time.process_time()
        peer.run()
    return peer, time.process_time() - start


def check(ours: Json, moves: Array, rewards: Array) -> None:
    """Exits unless the policy is that of the same solver in pymdptoolbox, and the values are right."""
    name, discount, solution = ours["solver"], ours["discount"], ours["solution"]
    peer, _ = solve(name, moves, rewards, discount)
    differing = sum(
        (action == "Jump") != bool(other) for action, other in zip(solution["policy"], peer.policy, strict=True)
    )
    # pymdptoolbox's discounted iterations stop once the policy is settled, with values that are still far off.
    values = np.array((peer if name == "relative-value" else solve("policy", moves, rewards, discount)[0]).V)
    error = np.abs(values - (values[-1] if name == "relative-value" else 0) - solution["values"]).max()
    row(name, "none" if name == "relative-value" else str(discount), str(differing), f"{error:.1e}")
    if differing or not error < EPSILON:
        sys.exit(f"error: {name} disagrees with pymdptoolbox")


def solving_time(name: str, moves: Array, rewards: Array) -> float:
    """On dense or sparse matrices, whichever is faster of those that the solver takes."""
    forms: list[Any] = [moves, [csr_matrix(it) for it in moves]] if name in ("value", "relative-value") else [moves]
    return min(solve(name, form, rewards, DISCOUNT)[1] for form in forms for _ in range(RUNS))


def grid() -> Array:
    """Every state's bins, the first signal changing fastest."""
    return np.array(list(itertools.product(*map(range, BINS[::-1]))))[:, ::-1]


def peer_fit(walk: list[int]) -> float:
    """The paper's pipeline on scikit-learn and pymdptoolbox. Returns its accuracy."""
    states = grid()
    risk = (states >= (BINS + 1) // 2) @ WEIGHTS
    risky = risk > WEIGHTS.sum() / 2
    labels = KMeans(CLUSTERS, n_init=1, random_state=1).fit_predict(np.ascontiguousarray(states, dtype=np.float32))
    sizes = np.bincount(labels)
    mean_risk, bonus = np.bincount(labels, risk) / sizes, ACTION_WEIGHT * (2 * np.bincount(labels, risky) / sizes - 1)
    counts, still = np.zeros((CLUSTERS, CLUSTERS)), np.eye(CLUSTERS)
    np.add.at(counts, (labels[walk[:-1]], labels[walk[1:]]), 1)

    def normalised(it: Array) -> Array:
        sums = it.sum(1, keepdims=True)
        return np.where(sums > 0, it / np.maximum(sums, 1), still)

    stay = (0.51 + 0.49 * mean_risk / WEIGHTS.sum())[:, None]
    moves = np.array([stay * still + (1 - stay) * normalised(counts * (1 - still)), normalised(counts)])
    peer, _ = solve("modified-policy", moves, np.stack([mean_risk + bonus, mean_risk - bonus], 1), DISCOUNT)
    return float(100 * ((np.array(peer.policy)[labels] == 0) == risky).mean())


def whole_fit(wardkeep: str, paper: Path, fit: Json) -> None:
    accuracies: list[float] = []

    def peer() -> float:
        return inner(lambda: accuracies.append(peer_fit(fit["walk"])))

    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "states.csv")
        np.savetxt(table, grid(), fmt="%d", delimiter=",", header="a,b,c,d,e,f,g", comments="")
        weights = [f"--weight={name}={weight}" for name, weight in zip("abcdefg", WEIGHTS, strict=True)]
        command = [wardkeep, "forecast", "fit", str(table), f"--model={folder}/model", f"--states={CLUSTERS}", *weights]
        theirs, ours, whole = best(peer, lambda: process(paper, "export"), lambda: process(*command))
    header("Whole fit of 51,200 states", "Seconds", "Accuracy")
    row("scikit-learn and pymdptoolbox", f"{theirs:.2f}", f"{accuracies[0]:.2f}%")
    row("`forecast_paper export`", f"{ours:.2f} ({theirs / ours:.1f}×)", f"{fit['accuracy']:.2f}%")
    row("`forecast fit`, from CSV", f"{whole:.2f} ({theirs / whole:.1f}×)", "")


def main(wardkeep: str, paper: Path) -> None:
    warnings.simplefilter("ignore")
    exported = json.loads(subprocess.check_output([paper, "export"]))
    moves, rewards = matrices(exported["mdp"])
    header("Solver", "Discount", "Actions that differ", "Greatest error in a value")
    for ours in exported["solved"]:
        check(ours, moves, rewards)
    header("Milliseconds to solve", "pymdptoolbox", "Wardkeep")
    for ours in (it for it in exported["solved"] if it["discount"] == DISCOUNT):
        peer, seconds = solving_time(ours["solver"], moves, rewards), ours["seconds"]
        row(ours["solver"], f"{1e3 * peer:.2f}", f"{1e3 * seconds:.3f} ({peer / seconds:.0f}×)")
    whole_fit(wardkeep, paper, exported["fit"])


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*arguments(__doc__))
