"""Scores `wardkeep forecast` beside four baselines, on every CSV file of time and value in a folder.

Each series is fitted on its first half and judged on its second. docs/figures.md describes the method.
"""

import argparse
import json
import subprocess
import tempfile
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import fmean, quantiles

RECENT = 12
BANDS = 10


@dataclass
class Series:
    """Its rows, of which the first `half` are fitted. `followed` stops `steps` short of the end."""

    lines: list[str]
    values: list[float]
    half: int
    limit: float
    steps: int
    risky: list[bool]
    followed: list[bool]

    @staticmethod
    def read(path: Path, percentile: int, steps: int) -> "Series":
        lines = path.read_text().splitlines()[1:]
        values = [float(line.split(",")[1]) for line in lines]
        half = len(values) // 2
        limit = quantiles(values[:half], n=100, method="inclusive")[percentile - 1]
        risky = [value > limit for value in values]
        followed = [any(risky[row + 1 : row + 1 + steps]) for row in range(len(values) - steps)]
        return Series(lines, values, half, limit, steps, risky, followed)

    def levels(self) -> list[int]:
        cuts = quantiles(self.values[: self.half], n=100, method="inclusive")
        edges = [*(cut for cut in (cuts[49], cuts[74], cuts[89]) if cut < self.limit), self.limit]
        return [bisect_left(edges, value) for value in self.values]

    def judged(self, forecasts: Sequence[float]) -> list[tuple[float, bool]]:
        """The second half's forecasts, each with what followed."""
        return list(zip(forecasts, self.followed[self.half :], strict=False))


def wardkeep(binary: str, series: Series) -> list[float]:
    def run(lines: list[str], *arguments: str) -> list[str]:
        table = "\n".join(["time,value", *lines])
        return subprocess.check_output([binary, "forecast", *arguments], input=table, text=True).splitlines()

    with tempfile.TemporaryDirectory() as folder:
        model = f"--model={folder}/model"
        run(series.lines[: series.half], "fit", "-", model, f"--risky-above=value={series.limit!r}")
        lines = run(series.lines[series.half :], "predict", "-", model, f"--steps={series.steps}", "-o", "json")
    return [json.loads(line)["probability"] for line in lines]


def persistence(series: Series) -> list[float]:
    return [float(risky) for risky in series.risky[series.half :]]


def base_rate(series: Series) -> list[float]:
    return [fmean(series.followed[: series.half - series.steps])] * (len(series.values) - series.half)


def first_order(series: Series) -> list[float]:
    """A Markov chain over the levels, counted on the first half."""
    levels = series.levels()
    moves = Counter(pairwise(levels[: series.half]))
    states, risky = range(max(levels) + 1), {level for level, it in zip(levels, series.risky, strict=True) if it}
    chance = [0.0 for _ in states]
    for _ in range(series.steps):
        after = [1.0 if state in risky else chance[state] for state in states]
        weights = [[moves[start, end] + 0.01 for end in states] for start in states]
        chance = [fmean(after, row) for row in weights]
    return [chance[level] for level in levels[series.half :]]


def table(series: Series) -> list[float]:
    """How often risk followed each level and count of recent risky rows. It counts an outcome once that is known."""
    recent = (sum(series.risky[max(row + 1 - RECENT, 0) : row + 1]) for row in range(len(series.risky)))
    cells = [(level, min(count.bit_length(), 3)) for level, count in zip(series.levels(), recent, strict=True)]
    seen: Counter[Hashable] = Counter()
    hits: Counter[Hashable] = Counter()
    forecasts = []
    for row, cell in enumerate(cells):
        if (known := row - series.steps) >= 0:
            seen[cells[known]] += 1
            hits[cells[known]] += series.followed[known]
        forecasts.append((hits[cell] + 0.5) / (seen[cell] + 1))
    return forecasts[series.half :]


def plot(judged: list[tuple[float, bool]]) -> str:
    """A reliability diagram, with the number of rows beside each point."""
    bands = [[it for it in judged if min(int(it[0] * BANDS), BANDS - 1) == band] for band in range(BANDS)]
    points = [(60 + 400 * fmean(p for p, _ in it), 420 - 400 * fmean(y for _, y in it), len(it)) for it in bands if it]
    parts = [
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 510 470" width="510" font-family="sans-serif">',
        '<rect width="510" height="470" fill="white"/><g font-size="13" text-anchor="middle">',
        '<path d="M60 20V420H460" fill="none" stroke="black"/><path d="M60 420L460 20" stroke="#bbb"/>',
        '<text x="260" y="460">forecast probability</text>',
        '<text transform="translate(16 220) rotate(-90)">share of rows that risk followed</text>',
        *(
            f'<text x="{60 + 80 * it}" y="438">{it / 5}</text><text x="42" y="{424 - 80 * it}">{it / 5}</text>'
            for it in range(6)
        ),
        f'<polyline fill="none" stroke="#0072b2" points="{" ".join(f"{x:.0f},{y:.0f}" for x, y, _ in points)}"/>',
        '</g><g font-size="11" fill="#0072b2">',
    ]
    for x, y, rows in points:
        parts.append(
            f'<circle cx="{x:.0f}" cy="{y:.0f}" r="4"/><text x="{x + 9:.0f}" y="{min(y + 12, 416):.0f}">{rows:,}</text>'
        )
    return "\n".join([*parts, "</g></svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wardkeep", help="the binary")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--percentile", type=int, default=95, help="of the first half, above which a row is risky")
    parser.add_argument("--steps", type=int, default=6)
    parser.add_argument("--plot", type=Path, help="where to draw the calibration of all series together, as SVG")
    options = parser.parse_args()
    paths = sorted(options.folder.glob("*.csv"))
    if not paths:
        parser.error(f"{options.folder} holds no .csv file")

    print("| Series | Wardkeep | Online table | First-order chain | Base rate | Persistence |\n|---" + "|--:" * 5 + "|")
    scores, pooled = [], []
    for path in paths:
        series = Series.read(path, options.percentile, options.steps)
        baselines = (method(series) for method in (table, first_order, base_rate, persistence))
        judged = [series.judged(forecasts) for forecasts in (wardkeep(options.wardkeep, series), *baselines)]
        scores.append([fmean((forecast - followed) ** 2 for forecast, followed in rows) for rows in judged])
        pooled += judged[0]
        print(f"| `{path.stem}` |", " | ".join(f"{score:.4f}" for score in scores[-1]), "|")
    print("| Mean |", " | ".join(f"{fmean(column):.4f}" for column in zip(*scores, strict=True)), "|")
    if options.plot:
        options.plot.write_text(plot(pooled))


if __name__ == "__main__":
    main()
