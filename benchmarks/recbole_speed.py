"""How soon `fm` and `wide-deep` reach the best NDCG@10 of RecBole's FM and WideDeep.

On a validation part of MovieLens 100K, with ids alone and one thread. RecBole's time is that of its
model's epochs up to its best one, without its data loader or the drawing of negatives; ours is a
whole fit with the default parameters, and the fewest epochs that suffice.

pip install --no-deps recbole==1.2.1 colorama colorlog texttable tensorboard protobuf absl-py
python -m benchmarks.recbole_speed FOLDER
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from recbole.model.context_aware_recommender.fm import FM
from recbole.model.context_aware_recommender.widedeep import WideDeep
from recbole.utils import FeatureType

import recengine
from benchmarks.rating_protocol import hold_out, read_movielens
from recengine.evaluation.folds import Fold
from recengine.evaluation.metrics import PER_LIST
from recengine.neural.negatives import NegativeSampler
from recengine.scoring.ranking import rank

CUTOFF = 10
MOST_EPOCHS = 40
PATIENCE = 3
PEERS = {"fm": FM, "wide-deep": WideDeep}
# The most accurate of four settings for FM, and of three for WideDeep.
RECBOLE: dict[str, dict[str, Any]] = {
    "fm": {"embedding_size": 64, "rate": 0.003, "negatives": 4},
    "wide-deep": {"embedding_size": 32, "mlp_hidden_size": [64, 32], "rate": 0.01, "negatives": 2},
}
_RECBOLE_DEFAULTS = {
    "LABEL_FIELD": "label",
    "device": "cpu",
    "numerical_features": [],
    "dropout_prob": 0.1,
    "batch_size": 2048,
    "weight_decay": 0,
}


def validation_fold(folder: Path) -> Fold:
    data = read_movielens(folder, "ml-100k")
    by_ids = recengine.Dataset(data.users, data.items, data.histories)
    train, held_out = hold_out(hold_out(by_ids).train, seed=1)
    return Fold.of(train, held_out.histories, None, np.random.default_rng(0))


def grade(fold: Fold, scores: np.ndarray) -> float:
    items = rank(scores, np.zeros(scores.shape[1], np.float32), CUTOFF, fold.shown.pairs).items
    hits = np.isin(np.arange(len(items))[:, None] * fold.hidden.width + items, fold.hidden.keys)
    return float(PER_LIST["ndcg"](hits, fold.hidden.lengths).mean())


def race_recbole(fold: Fold, name: str, settings: dict[str, Any]) -> float:
    """Trains until it stops improving, and returns its best NDCG."""
    config, liked = (
        defaultdict(lambda: None, _RECBOLE_DEFAULTS | settings),
        fold.train.histories.liked,
    )
    sizes = {"user": len(liked), "item": liked.width}
    types = dict.fromkeys(sizes, FeatureType.TOKEN)
    dataset = SimpleNamespace(fields=lambda source: list(sizes), field2type=types, num=sizes.get)
    torch.manual_seed(0)
    model = PEERS[name](config, dataset)
    optimizer = torch.optim.Adam(
        model.parameters(), config["rate"], weight_decay=config["weight_decay"]
    )
    sampler = NegativeSampler(liked, 0, np.random.default_rng(0))
    users = torch.tensor(np.tile(liked.rows, 1 + config["negatives"])).long()
    labels = (torch.arange(len(users)) < len(liked.rows)).float()
    asked = torch.cartesian_prod(torch.tensor(fold.users), torch.arange(liked.width)).split(8192)

    seconds, best = 0.0, (0.0, 0, 0.0)
    for epoch in range(1, MOST_EPOCHS + 1):
        drawn = sampler.draw_unseen(np.tile(liked.rows, config["negatives"]))
        items = torch.tensor(np.r_[liked.columns, drawn]).long()
        batches = [
            {"user": users[rows], "item": items[rows], "label": labels[rows]}
            for rows in torch.randperm(len(users)).split(config["batch_size"])
        ]
        model.train()
        started = time.perf_counter()
        for batch in batches:
            optimizer.zero_grad()
            model.calculate_loss(batch).backward()
            optimizer.step()
        seconds += time.perf_counter() - started
        model.eval()
        with torch.no_grad():
            scores = torch.cat([model({"user": part[:, 0], "item": part[:, 1]}) for part in asked])
        best = max(best, (grade(fold, scores.view(len(fold), -1).numpy()), epoch, seconds))
        if epoch - best[1] >= PATIENCE:
            break
    report(f"RecBole {PEERS[name].__name__}", settings, *best)
    return best[0]


def race_ours(fold: Fold, name: str, target: float) -> None:
    recengine.train(recengine.Dataset.from_matrix(np.eye(3)), name, iterations=1)  # the imports
    seconds, ndcg, epochs = 0.0, 0.0, 0
    while ndcg < target and epochs < MOST_EPOCHS:
        started = time.perf_counter()
        model = recengine.train(fold.train, name, threads=1, iterations=epochs + 1)
        seconds, epochs = time.perf_counter() - started, epochs + 1
        ndcg = grade(fold, model.scorer.score_items(fold.shown))
    report(name, {}, ndcg, epochs, seconds)


def report(name: str, params: dict[str, Any], ndcg: float, epochs: int, seconds: float) -> None:
    print(f"{name:17} NDCG@10 {ndcg:.4f}, {epochs} epochs, {seconds:.2f} s  {params}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    fold = validation_fold(parser.parse_args().folder)
    torch.set_num_threads(1)
    for name, settings in RECBOLE.items():
        race_ours(fold, name, race_recbole(fold, name, settings))


if __name__ == "__main__":
    main()
