"""How soon cdae and RecBole's CDAE reach a hit rate, on the validation part of the NCF split.

Both use one thread. RecBole's time is that of its model's epochs alone, without its data loader;
ours is a whole fit, with the fewest epochs that suffice.

pip install --no-deps recbole==1.2.1 colorama colorlog texttable tensorboard protobuf absl-py
python -m benchmarks.cdae_speed FOLDER
"""

import argparse
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from recbole.model.general_recommender.cdae import CDAE

import recengine
from benchmarks.ncf import Exam

HIT_RATE = 0.70
MOST_EPOCHS = 60
OURS = {
    "activation": "tanh",
    "learning_rate": 0.007,
    "negatives": 2,
    "regularization": 30,
    "batch_size": 128,
}
# The fastest learner of four settings that were tried.
RECBOLE = {"embedding_size": 200, "hid_activation": "relu", "rate": 0.003, "batch_size": 256}
_RECBOLE_DEFAULTS = {
    "USER_ID_FIELD": "user",
    "ITEM_ID_FIELD": "item",
    "NEG_PREFIX": "neg_",
    "device": "cpu",
    "loss_type": "BCE",
    "out_activation": "sigmoid",
    "corruption_ratio": 0.5,
    "reg_weight_1": 0.0,
    "reg_weight_2": 0.01,
}


def race_recbole(exam: Exam, settings: dict[str, Any]) -> None:
    lengths = np.diff(exam.train.indptr)
    is_filled = np.arange(lengths.max()) < lengths[:, None]
    items = np.zeros(is_filled.shape, np.int64)
    items[is_filled] = exam.train.indices + 1  # RecBole's item 0 is padding
    dataset = SimpleNamespace(
        num={"user": len(lengths), "item": exam.train.shape[1] + 1}.get,
        history_item_matrix=lambda: (torch.tensor(items), torch.tensor(is_filled).float(), None),
    )
    torch.manual_seed(0)
    model = CDAE(_RECBOLE_DEFAULTS | settings, dataset)
    optimizer = torch.optim.Adam(model.parameters(), settings["rate"])
    seconds, hit_rate, epochs = 0.0, 0.0, 0
    while hit_rate < HIT_RATE and epochs < MOST_EPOCHS:
        started = time.perf_counter()
        for users in torch.randperm(len(lengths)).split(settings["batch_size"]):
            optimizer.zero_grad()
            model.train().calculate_loss({"user": users}).backward()
            optimizer.step()
        seconds, epochs = seconds + time.perf_counter() - started, epochs + 1
        with torch.no_grad():
            scores = model.eval().full_sort_predict({"user": torch.arange(len(lengths))})
        hit_rate = exam.grade(scores.view(len(lengths), -1)[:, 1:].numpy())[0]
    print(f"RecBole HR@10 {hit_rate:.4f}, {epochs} epochs, {seconds:.2f} s  {settings}", flush=True)


def race_ours(exam: Exam, params: dict[str, Any]) -> None:
    data = recengine.Dataset.from_matrix(exam.train)
    recengine.train(recengine.Dataset.from_matrix(np.eye(3)), "cdae", iterations=1)  # the imports
    seconds, hit_rate, epochs = 0.0, 0.0, 0
    while hit_rate < HIT_RATE and epochs < MOST_EPOCHS:
        started = time.perf_counter()
        model = recengine.train(data, "cdae", threads=1, iterations=epochs + 1, **params)
        seconds, epochs = time.perf_counter() - started, epochs + 1
        hit_rate = exam.grade(model.scorer.score_items(data.histories))[0]
    print(f"cdae HR@10 {hit_rate:.4f}, {epochs} epochs, {seconds:.2f} s  {params}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    exam = Exam.validation(parser.parse_args().folder)
    torch.set_num_threads(1)
    race_recbole(exam, RECBOLE)
    race_ours(exam, OURS)


if __name__ == "__main__":
    main()
