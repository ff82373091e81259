"""Ranking MovieLens 1M films that nobody has rated yet, by their posters, their text, or both.

The posters are served on the loopback address and embedded as any catalogue's images are. In each
split, every rating of a fifth of the films is hidden, and each user's list is made from those films
alone. `cdl` has its default parameters. Posters dealt to the wrong films are the control.

python -m benchmarks.posters FOLDER --cache FOLDER
"""

import argparse
import threading
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import recengine
from recengine.evaluation.evaluator import score_fold
from recengine.evaluation.folds import Fold
from recengine.evaluation.metrics import PER_LIST, Metric
from recengine.evaluation.splits import Split, make_folds
from recengine.parallel.pool import Pool
from workers.images import DEFAULT_MODEL, embed_images

HOST = "127.0.0.1"
CUTOFF = 50
METRICS = [Metric("recall", CUTOFF), Metric("ndcg", CUTOFF)]
SPLIT = {"method": "cold-items", "share": 0.2}
CONTENTS = {
    "shuffled posters": ["shuffled"],
    "posters": ["poster"],
    "text": ["title", "genres"],
    "both": ["poster", "title", "genres"],
}


@contextmanager
def serving(archive: Path) -> Iterator[str]:
    with zipfile.ZipFile(archive) as posters:
        files = {f"/{name}": posters.read(name) for name in posters.namelist()}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200 if self.path in files else 404)
            self.end_headers()
            self.wfile.write(files.get(self.path, b""))

        def log_message(self, *arguments: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://{HOST}:{server.server_port}"
        finally:
            server.shutdown()


def read_films(folder: Path, cache: Path, model: str) -> pd.DataFrame:
    names = ["item_id", "title", "genres"]
    films = pd.read_csv(
        folder / "movies.dat", sep="::", names=names, engine="python", encoding="latin-1"
    )
    started = time.perf_counter()
    with serving(folder / "posters.zip") as address:
        urls = [f"{address}/{film}.jpg" for film in films.item_id]
        embedded = embed_images(urls, cache, model, [HOST], lambda share: None)
    print(f"{time.perf_counter() - started:.0f} s for {embedded.report}", flush=True)
    posters = [row if ok else None for row, ok in zip(embedded.vectors, embedded.ok, strict=True)]
    shuffled = [posters[film] for film in np.random.default_rng(0).permutation(len(posters))]
    return films.assign(poster=posters, shuffled=shuffled)


def read_ratings(folder: Path) -> recengine.Dataset:
    columns = {0: "user_id", 2: "item_id", 4: "rating"}  # "::" leaves empty columns between
    ratings = pd.read_csv(folder / "ratings.dat.gz", sep=":", header=None, usecols=list(columns))
    return recengine.Dataset.from_frame(ratings.rename(columns=columns))


def chance(fold: Fold) -> list[float]:
    """The metrics' expected values for a random order. Both are linear in the hits."""
    hit_chances = np.outer(fold.hidden.lengths / fold.candidates.sum(), np.ones(CUTOFF))
    return [PER_LIST[metric.name](hit_chances, fold.hidden.lengths).mean() for metric in METRICS]


def measure(fold: Fold, films: pd.DataFrame, columns: list[str], seed: int) -> list[float]:
    rated = films[fold.train.items.find(films.item_id.astype(str)) >= 0]
    model = recengine.train(fold.train.with_items(rated[["item_id", *columns]]), "cdl", seed=seed)
    return list(score_fold(model, fold, METRICS, Pool()).values())


def report(name: str, results: list[list[float]]) -> None:
    figures = (
        f"{metric} {np.mean(values):.3f} ({min(values):.3f} to {max(values):.3f})"
        for metric, values in zip(METRICS, zip(*results, strict=True), strict=True)
    )
    print(f"{name:17}", *figures, sep="  ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cache", type=Path, required=True, help="keeps the posters' vectors")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--splits", type=int, default=3)
    arguments = parser.parse_args()
    films = read_films(arguments.folder / "ml-1m", arguments.cache, arguments.model)
    data = read_ratings(arguments.folder / "ml-1m")
    folds = [make_folds(data, Split.parse(SPLIT), seed).test for seed in range(arguments.splits)]
    print(f"{folds[0].candidates.sum()} new films; first split: {folds[0].describe()}")
    report("chance", [chance(fold) for fold in folds])
    for name, columns in CONTENTS.items():
        report(name, [measure(fold, films, columns, seed) for seed, fold in enumerate(folds)])


if __name__ == "__main__":
    main()
