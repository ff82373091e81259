"""How soon CDL reaches the best recall@300 of Cornac's CDL, on CiteULike-a's p10 split.

Both have 50 factors and a hidden layer of 200, and may use every core. Our time is that of a whole
fit, with reading the text; Cornac's is that of its epochs alone. Imports count for neither.

python -m venv cornac && cornac/bin/pip install cornac==3.4.0 tensorflow-cpu
python -m benchmarks.cdl_speed FOLDER cornac/bin/python
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import recengine
from benchmarks import cornac_cdl
from benchmarks.matrices import likes
from recengine.features.pipeline import FeatureParams, Pipeline

FACTORS, HIDDEN, CORNAC_WORDS = 50, 200, 8000
# The fastest learner of four settings that were tried, Cornac's defaults among them.
CORNAC = {
    "k": FACTORS,
    "autoencoder_structure": [HIDDEN],
    "max_iter": 16,
    "lambda_v": 1,
    "lambda_n": 10,
    "learning_rate": 0.01,
    "batch_size": 256,
}
ITERATIONS = [1, 2, 3, 5, 10]


def load(folder: Path, split: str) -> tuple[recengine.Dataset, recengine.Dataset]:
    train, test = (
        recengine.Dataset.read(folder / f"{split}-{n}.csv.gz") for n in ("train", "test")
    )
    return train.with_items(folder / "items.csv.gz"), test


def matrices(folder: Path) -> dict[str, sp.csr_matrix]:
    """Cornac gets the commonest of the tokens that we use, each as 0 or 1."""
    train, test = load(folder, "p10")
    users = train.users.find_all(test.users)[test.histories.rows]
    items = train.items.find_all(test.items)[test.histories.items]
    shape = len(train.users), len(train.items)
    words = Pipeline.fit(train.item_properties, FeatureParams())[1].tokens.sign()
    return {
        "train": likes(train.histories.rows, train.histories.items, shape),
        "test": likes(users, items, shape),
        "words": words[:, np.argsort(-words.getnnz(axis=0))[:CORNAC_WORDS]],
    }


def run_cornac(python: Path, inputs: dict[str, sp.csr_matrix], settings: dict) -> list[list[float]]:
    with tempfile.TemporaryDirectory() as folder:
        for name, matrix in inputs.items():
            sp.save_npz(Path(folder) / name, matrix)
        command = [python, "-P", cornac_cdl.__file__, folder, json.dumps(settings)]
        return [json.loads(line) for line in subprocess.check_output(command).splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cornac_python", type=Path)
    parser.add_argument("--cornac", type=json.loads, default={}, help="other settings, as JSON")
    options = parser.parse_args()
    folder = options.folder / "citeulike-a"
    inputs = matrices(folder)

    epochs = run_cornac(options.cornac_python, inputs, CORNAC | options.cornac)
    for epoch, (seconds, recall) in enumerate(epochs, 1):
        print(f"Cornac, epoch {epoch:2}: {seconds:6.1f} s, recall {recall:.4f}")
    their_seconds, target = max(epochs, key=lambda epoch: epoch[1])

    recengine.train(load(folder, "p10")[0], "cdl", factors=2, depth=0, iterations=1)  # imports
    for iterations in ITERATIONS:
        data, _ = load(folder, "p10")
        started = time.perf_counter()
        model = recengine.train(
            data, "cdl", factors=FACTORS, hidden_size=HIDDEN, iterations=iterations
        )
        seconds = time.perf_counter() - started
        scores = model.scorer.score_items(data.histories.slice(0, cornac_cdl.SCORED.stop))
        recall = cornac_cdl.recall(scores, inputs["train"], inputs["test"])
        verdict = f", {their_seconds / seconds:.1f} times sooner" if recall >= target else ""
        print(
            f"recengine, {iterations:2} iterations: {seconds:4.1f} s, recall {recall:.4f}{verdict}"
        )


if __name__ == "__main__":
    main()
