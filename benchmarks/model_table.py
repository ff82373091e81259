"""Every model with its defaults on MovieLens 1M, over HTTP: accuracy, training time and latency.

The last tenth of each user's ratings is hidden. A fixed sample of users is asked for, one at a time.
"""

import argparse
import tempfile
from contextlib import closing
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

from recengine.algorithms.registry import ALGORITHMS
from recengine.evaluation.metrics import PER_LIST
from tests.service.deployments import Deployment
from tests.service.shops import Shop, ids

USERS, COUNT, LOWEST_LIKED = 600, 10, 3


def read(path, *names):
    return pd.read_csv(path, sep="::", names=names, engine="python", encoding="latin-1")


def fill(shop, folder):
    """Returns the sampled users' hidden ratings."""
    ratings = read(folder / "ratings.dat.gz", "user_id", "item_id", "rating", "timestamp")
    is_hidden = ratings.groupby("user_id")["timestamp"].rank(method="first", pct=True) > 0.9
    users = read(folder / "users.dat", "user_id", "gender", "age", "occupation", "zip")
    shop.upload(ratings[~is_hidden].to_csv(index=False))
    shop.upload(
        read(folder / "movies.dat", "item_id", "title", "genres").to_csv(index=False), kind="items"
    )
    shop.upload(users.to_csv(index=False), kind="users", types="occupation:string,zip:skip")
    sample = users["user_id"].sample(USERS, random_state=0)
    return ratings[is_hidden & ratings["user_id"].isin(sample)].astype(
        {"user_id": str, "item_id": str}
    )


def measure(shop, name, hidden):
    started = perf_counter()
    model = shop.train({"algorithm": name})
    seconds = perf_counter() - started
    liked = hidden[hidden["rating"] >= LOWEST_LIKED].groupby("user_id")["item_id"].agg(set)
    hits, latencies = [], []
    for user, own in liked.items():
        started = perf_counter()
        answer = shop.for_user(user, model=model, count=COUNT)
        latencies.append(perf_counter() - started)
        hits.append([item in own for item in ids(answer)])
    ndcg = PER_LIST["ndcg"](np.array(hits), liked.map(len).to_numpy()).mean()

    pairs = hidden[["user_id", "item_id"]].set_axis(["userId", "itemId"], axis=1).to_dict("records")
    predicted = shop.api.post(
        f"{shop.path}/predictions", json={"model": model, "pairs": pairs[:10_000]}
    )
    rmse = ""
    if predicted.is_success:
        ratings = [prediction["rating"] for prediction in predicted.json()["predictions"]]
        rmse = f"{np.sqrt(np.mean((hidden['rating'][:10_000] - ratings) ** 2)):.3f}"
    latency = np.median(latencies) * 1000
    print(f"| `{name}` | {ndcg:.3f} | {rmse} | {seconds:.1f} s | {latency:.1f} ms |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(ALGORITHMS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, closing(Deployment(Path(folder))) as deployment:
        shop = Shop(deployment.start().api)
        hidden = fill(shop, arguments.folder / "ml-1m")
        print("| Model | NDCG@10 | RMSE | Training job | Median latency |")
        for name in arguments.names:
            measure(shop, name, hidden)


if __name__ == "__main__":
    main()
