"""What `auto` knows of each algorithm before any trial: when it suits, where to start, what it costs.

The priors were chosen on MovieLens 100K and CiteULike-t, and on matrices cut from them that are
thinner, denser, transposed or split into sessions. Work is in seconds on one core of the benchmark
machine. Only its proportions matter much, as trials soon show the true rate.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from recengine.algorithms.als import regularization_in
from recengine.data.dataset import Dataset
from recengine.data.ratings import has_times
from recengine.evaluation.folds import Fold
from recengine.search.auto.refining import Move
from recengine.search.auto.shape import Shape
from recengine.search.ranges import Interval, two_digits
from recengine.search.space import Point

_TORCH_IMPORT_SECONDS = 4
# Its weights take 4 bytes a pair, also in every process that serves it: 1.6 GB at this size.
_MOST_ITEMS_FOR_EASE = 20_000
_FEW_ITEMS_FOR_EASE = 10_000


class Prior(NamedTuple):
    start: Point = {}  # never changed
    """Those without a range, here or in the algorithm's declaration, stay fixed."""
    ranges: dict[str, Interval] = {}
    moves: tuple[Move, ...] = ()
    """The most promising first. Any other parameter moves alone, by a usual step."""


class Growth(NamedTuple):
    """A parameter that makes a model better and dearer. The others are searched while it is small."""

    parameter: str
    first: int
    most: int


@dataclass(frozen=True)
class Family:
    work: Callable[[Shape, Any], float]
    """Of training, from the shape and the parsed parameters."""
    prior: Callable[[Dataset, Shape, Point], Prior] = lambda data, shape, fixed: Prior()
    promise: Callable[[Shape], float] = lambda shape: 0.5
    """At 1 it is tried as soon as it can be afforded; below, once its turn for time comes."""
    suits: Callable[[Fold, Shape], bool] = lambda fold, shape: True
    growth: Growth | None = None
    early_share: float | None = None
    """Of the best score, what a good trial has after a third of its epochs, if that can be told."""
    scoring: float = 1
    """The cost of its lists, beside a typical model's."""
    kind: str | None = None
    """Algorithms of one kind err alike, so a blend takes only the best of them."""
    needs_torch: bool = False
    loading_seconds: float = 0
    """What its first trial spends on loading code, apart from torch."""

    def is_at_hand(self) -> bool:
        return not self.needs_torch or find_spec("torch") is not None

    @property
    def startup_seconds(self) -> float:
        return self.loading_seconds + _TORCH_IMPORT_SECONDS * self.needs_torch


def _around(middle: float, ratio: float) -> Interval:
    return Interval(low=two_digits(middle / ratio), high=two_digits(middle * ratio), log=True)


def _rp3beta_prior(data: Dataset, shape: Shape, fixed: Point) -> Prior:
    """The denser the data, the more a walk ends at popular items, and the more they are held back."""
    beta = np.clip(0.08 * math.log(shape.per_user * shape.per_item / 20), 0.05, 0.6)
    return Prior(
        {"beta": round(float(beta), 2), "alpha": 0.6, "gamma": 0.2, "neighbours": 250},
        {"gamma": Interval(low=0, high=0.8)},
        ({"beta": 0.13}, {"alpha": 0.15}, {"neighbours": 0.2}, {"gamma": 0.2}),
    )


def _ease_prior(data: Dataset, shape: Shape, fixed: Point) -> Prior:
    liked = data.histories.liked
    mean_square = float(np.square(liked.strengths).mean())
    regularization = two_digits(20 * math.sqrt(len(liked.columns) / shape.users) * mean_square)
    return Prior(
        {"regularization": regularization, "dropout": 0.65, "user_power": 0.4}
        | {"popularity_power": 0.1},
        {
            "regularization": _around(regularization, 30),
            "dropout": Interval(low=0, high=0.9),
            "user_power": Interval(low=0, high=1.2),
            "popularity_power": Interval(low=-0.2, high=0.6),
        },
        (
            {"regularization": 0.15},
            {"popularity_power": 0.125},
            {"user_power": 0.25},
            {"dropout": 0.2},
        ),
    )


def _als_prior(data: Dataset, shape: Shape, fixed: Point) -> Prior:
    """The power laws that `benchmarks/als_prior.py` fits, within the sparsities that it covers."""
    liked = data.histories.liked
    sparsity = float(np.clip(shape.users * shape.items / liked.strengths.sum(dtype=float), 8, 1800))
    suited = 0.237 * sparsity**0.91
    alpha = fixed.get("alpha") or two_digits(suited)
    # Likes that were fixed to weigh less can bear less regularization.
    for_ials = 0.0205 * sparsity**-0.03 * (1 + alpha) * math.sqrt(alpha / suited)
    mode = fixed.get("regularization_mode", "ials")
    regularization = two_digits(regularization_in(mode, for_ials, alpha, liked))
    return Prior(
        {"alpha": alpha, "regularization": regularization, "iterations": 4},
        {"alpha": _around(alpha, 8), "regularization": _around(regularization, 25)},
        # A larger alpha needs more regularization, so the good values lie along a slanted ridge.
        ({"regularization": 0.06}, {"alpha": 0.17, "regularization": 0.15}),
    )


def _cdl_prior(data: Dataset, shape: Shape, fixed: Point) -> Prior:
    return Prior({"factors": 128})


def _table_work(shape: Shape, params: Any) -> float:
    reached = min(shape.item_pairs, shape.items**2)
    kept = min(reached, shape.items * params.neighbours)
    return float(1e-9 * shape.item_pairs + 4e-9 * reached + 2e-8 * kept + 4e-8 * shape.events)


def _ease_work(shape: Shape, params: Any) -> float:
    return 1.3e-11 * shape.items**3 + 1e-8 * shape.items**2 + 1e-9 * shape.item_pairs


def _als_work(shape: Shape, params: Any) -> float:
    size, rows = params.factors, shape.users + shape.catalogue
    of_rows = rows * size * (3e-9 + 7e-11 * size)
    passes = params.iterations + 1  # the start costs about one
    return float(passes * (of_rows + 6e-10 * shape.events * size + 1.5e-9 * size**3))


def _content_work(shape: Shape, params: Any) -> float:
    return 0.1 + 2e-7 * shape.content_bytes


def _cdl_work(shape: Shape, params: Any) -> float:
    network = params.iterations * (0.1 + 2e-4 * shape.catalogue)
    return float(1.5 * _als_work(shape, params) + _content_work(shape, params) + network)


def _gru4rec_work(shape: Shape, params: Any) -> float:
    return float(4e-7 * shape.events * params.iterations * params.hidden_size * params.layers)


def _per_event(microseconds: float) -> Callable[[Shape, Any], float]:
    """For the default number of factors, where there are any."""

    def work(shape: Shape, params: Any) -> float:
        size = getattr(params, "factors", 32) / 32
        return float(0.05 + 1e-6 * microseconds * shape.events * size)

    return work


def _has_content(fold: Fold, shape: Shape) -> bool:
    return bool(fold.train.item_properties.types)


def _content_can_pay(fold: Fold, shape: Shape) -> bool:
    """Where most items have many fans, their content tells little more."""
    fans = fold.train.histories.liked.transposed.lengths
    return _has_content(fold, shape) and (fold.candidates is not None or bool(np.median(fans) < 30))


def _asks_what_follows(fold: Fold, shape: Shape) -> bool:
    """Whether the events that a model is shown come in order, and most users have several."""
    return has_times(fold.shown) and shape.per_user >= 2


FOR_LISTS = {
    "rp3beta": Family(_table_work, _rp3beta_prior, lambda shape: 1, kind="neighbours"),
    "ease": Family(
        _ease_work,
        _ease_prior,
        lambda shape: 1 if shape.items <= _FEW_ITEMS_FOR_EASE else 0.3,
        lambda fold, shape: shape.items <= _MOST_ITEMS_FOR_EASE,
    ),
    "als": Family(
        _als_work, _als_prior, lambda shape: 1, growth=Growth("factors", 64, 1024), early_share=0.7
    ),
    "item-knn": Family(_table_work, promise=lambda shape: 0.15, kind="neighbours"),
    "popular": Family(
        lambda shape, params: 2e-7 * shape.events,
        lambda data, shape, fixed: Prior(
            {"half_life_days": 14} if has_times(data.histories) else {}
        ),
        suits=lambda fold, shape: has_times(fold.train.histories),
    ),
    "content-knn": Family(_content_work, suits=_has_content, scoring=5, loading_seconds=1.5),
    "cdl": Family(_cdl_work, _cdl_prior, suits=_content_can_pay, early_share=0.6, needs_torch=True),
    "gru4rec": Family(
        _gru4rec_work,
        promise=lambda shape: 1,
        suits=_asks_what_follows,
        early_share=0.5,
        scoring=5,
        needs_torch=True,
    ),
}

FOR_RATINGS = {
    "biased-mf": Family(_per_event(1.5), promise=lambda shape: 1, scoring=3, loading_seconds=0.2),
    "autorec": Family(_per_event(12), promise=lambda shape: 1, scoring=3, needs_torch=True),
    "dcf": Family(_per_event(5), scoring=3),
    "fm": Family(_per_event(20), scoring=3, loading_seconds=0.5),
    "cfn": Family(_per_event(14), promise=lambda shape: 0.3, scoring=3, needs_torch=True),
}

# These are tried only when asked for. The first two keep users' likes inside the model.
_ON_REQUEST = {
    "user-knn": Family(_per_event(0.05), scoring=3),
    "demographic": Family(_per_event(0.1), scoring=3),
    "cdae": Family(_per_event(12), early_share=0.5, needs_torch=True),
    "wide-deep": Family(_per_event(45), early_share=0.5, scoring=10, needs_torch=True),
}
_UNKNOWN = Family(_per_event(10))


def family_of(algorithm: str) -> Family:
    return (FOR_LISTS | FOR_RATINGS | _ON_REQUEST).get(algorithm, _UNKNOWN)
