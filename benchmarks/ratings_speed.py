"""How soon `biased-mf` and `fm` reach the RMSE of Cornac's MF and FM (libFM), on MovieLens 1M.

Both sides have one thread, 32 factors and ids alone. Settings were compared on a part of the
training ratings, except those of Cornac's FM. A time is that of a whole fit, without imports.

python -m venv cornac && cornac/bin/pip install cornac==3.4.0
python -m benchmarks.ratings_speed FOLDER cornac/bin/python
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import recengine
from benchmarks.rating_protocol import RatingSplit, hold_out, measure, read_movielens

# For MF, the quickest of five settings to a fair RMSE, and the most accurate.
CORNAC = [
    ("MF", {"k": 32, "max_iter": 20, "learning_rate": 0.01, "lambda_reg": 0.02}),
    ("MF", {"k": 32, "max_iter": 80, "learning_rate": 0.005, "lambda_reg": 0.05}),
    ("FM", {"k2": 32, "max_iter": 20, "method": "sgd", "reg1": 0.03, "reg2": 0.03}),
    ("FM", {"k2": 32, "max_iter": 6, "method": "als", "reg1": 3, "reg2": 14}),
]
CORNAC_ATTEMPTS = 12  # its FM dies with std::bad_alloc on most starts, on any data
_QUICK = {"solver": "sgd", "regularization": 0.8}
_BY_IDS = {"loss": "rating", "use_properties": False}
OURS = [
    ("biased-mf", _QUICK | {"iterations": 7, "learning_rate": 0.04}),
    ("biased-mf", {"solver": "sgd", "regularization": 1, "iterations": 20}),
    ("biased-mf", {"solver": "als"}),
    ("fm", _BY_IDS | _QUICK | {"iterations": 5, "learning_rate": 0.5}),
    ("fm", _BY_IDS | {"solver": "als", "iterations": 6}),
]


def run_cornac(python: str, split: RatingSplit, settings: list[tuple[str, dict]]) -> None:
    events = {name: data.histories for name, data in split._asdict().items()}
    arrays = {name: np.stack([own.rows, own.items, own.values]) for name, own in events.items()}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "split.npz")
        np.savez(path, sizes=[len(split.train.users), len(split.train.items)], **arrays)
        script = Path(__file__).with_name("cornac_ratings.py")
        for setting in settings:
            command = [python, script, path, json.dumps([setting])]
            if all(subprocess.run(command, check=False).returncode for _ in range(CORNAC_ATTEMPTS)):
                print("crashed", setting, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cornac_python")
    arguments = parser.parse_args()
    split = hold_out(read_movielens(arguments.folder))
    run_cornac(arguments.cornac_python, split, CORNAC)
    small = recengine.Dataset.from_frame({"user": [1], "item": [1], "rating": [5]})
    for name, params in OURS:
        recengine.train(small, name, **params)  # imports the kernels
        measure(split, name, **params)


if __name__ == "__main__":
    main()
