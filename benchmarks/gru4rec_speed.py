"""GRU4Rec beside Cornac's on rsc15-100k: accuracy and the time to train, on one thread.

python -m benchmarks.gru4rec_speed FOLDER PYTHON_WITH_CORNAC_AND_TORCH
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import recengine
from benchmarks.gru4rec_accuracy import CUTOFF, Exam, recall_and_mrr

# The first settings were chosen for speed on the latest training sessions: ours from nine, and
# Cornac's from five.
OURS: list[dict[str, Any]] = [{"iterations": 3, "input_dropout": 0.25, "dropout": 0.15}, {}]
# What GRU4Rec's authors publish for RSC15 with 100 units.
_RECOMMENDED = {
    "loss": "cross-entropy",
    "logq": 1,
    "elu_param": 0,
    "n_sample": 2048,
    "sample_alpha": 0.5,
    "batch_size": 32,
    "dropout_p_hidden": 0.4,
    "learning_rate": 0.2,
    "momentum": 0.2,
    "n_epochs": 10,
}
_QUICK_CORNAC = {"n_sample": 512, "sample_alpha": 0.2, "batch_size": 128, "dropout_p_hidden": 0.2}
CORNAC: list[dict[str, Any]] = [
    _RECOMMENDED | _QUICK_CORNAC | {"learning_rate": 0.07, "momentum": 0, "n_epochs": 6},
    _RECOMMENDED,
]


def run_ours(exam: Exam, params: dict[str, Any]) -> tuple[float, float, float]:
    data = exam.dataset()
    started = time.perf_counter()
    model = recengine.train(data, "gru4rec", threads=1, **params)
    return time.perf_counter() - started, *exam.grade(model)


def run_cornac(exam: Exam, settings: dict[str, Any], python: Path) -> tuple[float, float, float]:
    task = {
        "clicks": list(exam.train[["SessionId", "ItemId", "Time"]].itertuples(index=False)),
        "questions": [items.tolist() for items in exam.questions()],
        "settings": settings,
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "task.json").write_text(json.dumps(task))
        script = Path(__file__).with_name("cornac_gru4rec.py")
        seconds = float(subprocess.check_output([python, script, folder]))
        return seconds, *recall_and_mrr(**np.load(Path(folder, "answers.npz")))


def report(name: str, params: dict[str, Any], seconds: float, recall: float, mrr: float) -> None:
    accuracy = f"recall@{CUTOFF} {recall:.4f}, MRR@{CUTOFF} {mrr:.4f}"
    print(f"{name:9} {seconds:5.1f} s  {accuracy}  {params}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("python", type=Path)
    arguments = parser.parse_args()
    exam = Exam.test(arguments.folder)
    recengine.train(exam.dataset(), "gru4rec", iterations=1, hidden_size=1)  # loads torch
    for params in OURS:
        report("recengine", params, *run_ours(exam, params))
    for settings in CORNAC:
        report("Cornac", settings, *run_cornac(exam, settings, arguments.python))


if __name__ == "__main__":
    main()
