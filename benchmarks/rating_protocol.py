"""RMSE on MovieLens 1M with a random tenth of the ratings held out, for any rating model.

Parameters are chosen on a tenth of the other ratings. The test ratings are scored once.
"""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import recengine
from recengine import Dataset

HELD_OUT = 0.1


class RatingSplit(NamedTuple):
    train: Dataset
    test: Dataset


def read_movielens(folder: Path, name: str = "ml-1m") -> Dataset:
    """With timestamps, each film's genres and decade, and each user's sex, age and occupation."""
    events = ["user", "item", "rating", "timestamp"]
    if name == "ml-1m":
        ratings = pd.read_csv(folder / name / "ratings.dat.gz", sep=":", header=None).iloc[:, ::2]
        options: dict[str, Any] = {"sep": "::", "engine": "python", "encoding": "latin-1"}
        films = pd.read_csv(folder / name / "movies.dat", names=["item", "title", "g"], **options)
        films["genres"] = films.g.str.split("|")
        columns = ["user", "sex", "age", "occupation", "zip"]
        users = pd.read_csv(folder / name / "users.dat", names=columns, **options)
    else:
        ratings = pd.read_csv(folder / name / "u.data", sep="\t", header=None)
        table = pd.read_csv(folder / name / "u.item", sep="|", header=None, encoding="latin-1")
        genres = [[f"genre{n}" for n in np.flatnonzero(row)] for row in table.iloc[:, 5:].values]
        films = pd.DataFrame({"item": table[0], "title": table[1], "genres": genres})
        columns = ["user", "age", "sex", "occupation", "zip"]
        users = pd.read_csv(folder / name / "u.user", sep="|", names=columns)
        users["age"] //= 10
    films["decade"] = films.title.str.extract(r"\((\d{3})\d\)")[0] + "0s"
    for column in ("age", "occupation"):
        users[column] = column + users[column].astype(str)
    data = Dataset.from_frame(ratings.set_axis(events, axis=1))
    data = data.with_items(
        films.loc[films.item.isin(ratings.iloc[:, 1]), ["item", "genres", "decade"]]
    )
    return data.with_users(users[["user", "sex", "age", "occupation"]])


def hold_out(data: Dataset, seed: int = 0) -> RatingSplit:
    is_hidden = (
        np.random.default_rng(seed).permutation(data.event_count) < HELD_OUT * data.event_count
    )
    return RatingSplit(data.where(~is_hidden), data.where(is_hidden))


def measure(split: RatingSplit, algorithm: str, label: str = "test", **params: Any) -> float:
    """Train on one thread, print the errors and the time, and return the RMSE."""
    started = time.perf_counter()
    model = recengine.train(split.train, algorithm, threads=1, **params)
    seconds = time.perf_counter() - started
    errors = recengine.evaluate(model, split.test, ["rmse", "mae"])
    figures = f"RMSE {errors['rmse']:.4f}, MAE {errors['mae']:.4f}, trained in {seconds:.2f} s"
    print(f"{label} {figures}  {algorithm} {params}", flush=True)
    return errors["rmse"]


def choose_and_test(
    split: RatingSplit, algorithm: str, candidates: Sequence[dict[str, Any]]
) -> float:
    """The test RMSE of the candidate parameters that do best on a part of the training ratings."""
    best = candidates[0]
    if len(candidates) > 1:
        inner = hold_out(split.train, seed=1)
        best = min(candidates, key=lambda params: measure(inner, algorithm, "validation", **params))
    return measure(split, algorithm, **best)
