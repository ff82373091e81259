"""auto on Gowalla as Wang et al. 2019 split it. It tunes on the training part alone.

python -m benchmarks.gowalla DATA SECONDS
"""

import argparse
import time
from pathlib import Path

import pandas as pd

import recengine

METRICS = ["recall@20", "ndcg@20"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("seconds", type=float)
    arguments = parser.parse_args()
    train, test = (
        recengine.Dataset.from_frame(pd.read_csv(arguments.data / "gowalla" / f"{part}.csv.gz"))
        for part in ("train", "test")
    )

    started = time.perf_counter()
    study = recengine.tune(train, seconds=arguments.seconds, metric=METRICS[0], threads=2)
    print(f"{len(study.trials)} trials and the refit took {time.perf_counter() - started:.0f} s")
    print(study.best.algorithm, study.best.params, f"{study.best.latency_ms} ms a list")
    print(*study.notes, sep="\n")
    for name, value in recengine.evaluate(study.model, test, METRICS).items():
        print(f"{name}: {value:.4f}")


if __name__ == "__main__":
    main()
