"""What the validation studies share."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path

SHARED = Path(__file__).parents[2] / "shared"


def study_arguments(description: str | None, replications: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--replications", type=int, default=replications)
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def print_header(*columns: str) -> None:
    print_row(columns)
    print_row(["---"] * len(columns))


def print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def by_rater(estimates: Sequence[object], field: str) -> dict[str, float]:
    return {estimate.rater_id: getattr(estimate, field) for estimate in estimates}
