"""Prints tables and claims, and fails the run if a claim does not hold."""

import sys
from collections.abc import Iterable


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|")


def header(*names: str) -> None:
    print()
    row(*names)
    print("|---" + "|--:" * (len(names) - 1) + "|")


def judge(claims: Iterable[tuple[str, bool]]) -> None:
    print()
    failed = 0
    for claim, holds in claims:
        print("holds:" if holds else "FAILS:", claim)
        failed += not holds
    sys.exit(f"error: {failed} of the claims failed" if failed else 0)
