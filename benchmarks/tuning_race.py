"""auto against the peers' own tuning: at shares of the best peer's time.

python -m benchmarks.tuning_race DATA RESULTS [--sets ml-1m ...] [--seeds 0 1 2] [--shares 1/10 1/5 1]
"""

import argparse
import json
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from fractions import Fraction
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import mean
from typing import Any

import scipy.sparse as sp

from benchmarks.tuning_exam import COUNT, FOR_PRIORS, REPORTED, load_pairs, ndcg, split
from benchmarks.tuning_peers import PEERS, THREADS, sit_exam

SHARES = [Fraction(1, 10), Fraction(1, 5), Fraction(1)]

Run = dict[str, Any]
Sitter = Callable[[sp.csr_matrix, sp.csr_matrix, int], tuple[float, float]]


def sit_auto(
    budget: float, train: sp.csr_matrix, test: sp.csr_matrix, seed: int
) -> tuple[float, float]:
    """As `sit_exam`. The time runs from the matrix to the refitted model."""
    import recengine  # noqa: PLC0415  # not timed, and not in the peers' processes

    started = time.perf_counter()
    data = recengine.Dataset.from_matrix(train)
    left = budget - (time.perf_counter() - started)
    model = recengine.tune(data, seconds=left, threads=THREADS, seed=seed).model
    seconds = time.perf_counter() - started

    def lists(users: Any) -> list[list[int]]:
        return [list(map(int, ids)) for ids in model.recommend(list(map(str, users)), COUNT)]

    return ndcg(lists, train, test), seconds


class Results:
    """One JSON line for each finished run, so that a race can be stopped and continued."""

    def __init__(self, path: Path) -> None:
        self._path = path
        runs = map(json.loads, path.read_text().splitlines() if path.exists() else [])
        self._runs: dict[tuple[str, int, str], Run] = {
            (run["data"], run["seed"], run["tuner"]): run for run in runs
        }

    def of(self, data: str, seed: int, tuner: str, sit: Sitter, matrix: sp.csr_matrix) -> Run:
        if (key := (data, seed, tuner)) not in self._runs:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                score, seconds = process.submit(sit, *split(matrix, seed), seed).result()
            run = {"data": data, "seed": seed, "tuner": tuner, "ndcg": score, "seconds": seconds}
            with self._path.open("a") as file:
                print(json.dumps(run), file=file)
            self._runs[key] = run
        return self._runs[key]


def race(
    results: Results, data: str, seed: int, matrix: sp.csr_matrix, shares: dict[str, Fraction]
) -> list[Run]:
    """The peer with the highest NDCG on this split, then auto at each share of that one's time."""
    peers = [results.of(data, seed, peer, partial(sit_exam, peer), matrix) for peer in PEERS]
    best = max(peers, key=lambda run: run["ndcg"])
    return [best] + [
        results.of(data, seed, tuner, partial(sit_auto, share * best["seconds"]), matrix)
        for tuner, share in shares.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--sets", nargs="+", choices=REPORTED + FOR_PRIORS, default=REPORTED)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--shares", nargs="+", type=Fraction, default=SHARES)
    arguments = parser.parse_args()
    shares = {f"auto in {share} of the time": share for share in arguments.shares}

    results = Results(arguments.results)
    gains: dict[str, list[float]] = {tuner: [] for tuner in shares}
    print("| Data | Seed | Best peer | Its NDCG@10 |", " | ".join(shares), "|")
    print("| --- " * (4 + len(shares)) + "|")
    for data in arguments.sets:
        matrix = load_pairs(data, arguments.data)
        for seed in arguments.seeds:
            peer, *ours = race(results, data, seed, matrix, shares)
            cells = [f"`{data}`", seed, peer["tuner"], _cell(peer)]
            for run in ours:
                gains[run["tuner"]].append(gain := run["ndcg"] / peer["ndcg"] - 1)
                cells.append(f"{_cell(run)} ({gain:+.1%})")
            print("|", " | ".join(map(str, cells)), "|", flush=True)
    for tuner, own in gains.items():
        print(f"\n{tuner}: {mean(own):+.1%} on average, and {min(own):+.1%} at worst")


def _cell(run: Run) -> str:
    return f"{run['ndcg']:.4f} in {run['seconds']:.1f} s"


if __name__ == "__main__":
    main()
