"""Training a model's recipe and its rivals on one fold, to compare them outside a search."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from pydantic_core import to_jsonable_python

from recengine.errors import RecengineError
from recengine.evaluation.answers import Answers
from recengine.evaluation.evaluator import answer_mean_rating, hidden_ratings
from recengine.evaluation.exam import Exam
from recengine.evaluation.folds import Fold
from recengine.evaluation.metrics import Metric
from recengine.filters import Filters
from recengine.model import Model
from recengine.parallel.pool import Cores
from recengine.search.tasks import examine
from recengine.training import Recipe


@dataclass(frozen=True)
class Entrant:
    """How a model was made. The model itself has seen the held-out data, so it cannot be tested."""

    algorithm: str
    params: dict[str, Any]
    filters: Filters = field(default_factory=Filters)
    metric: str | None = field(default=None, compare=False)
    """What it was chosen for, if anything."""
    predicts_ratings: bool = field(default=False, compare=False)

    @classmethod
    def of(cls, model: Model, filters: Filters | None = None) -> Self:
        params = to_jsonable_python(model.params)  # as they are once stored
        return cls(model.algorithm, params, filters or Filters(), None, model.predicts_ratings)

    @property
    def recipe(self) -> Recipe:
        return Recipe(self.algorithm, self.params)


def hold_exam(
    fold: Fold,
    model: Entrant,
    active: Entrant | None,
    metrics: Sequence[Metric],
    seed: int,
    cores: Cores,
    active_seconds: float | None = None,
) -> Exam:
    """Each learns from what its own filters leave of the fold's training events.

    The first of the metrics decides.
    """

    def answers_of(entrant: Entrant, deadline: float | None = None) -> Answers:
        own = replace(fold, train=entrant.filters.apply(fold.train, keep_ids=True))
        return replace(examine(entrant.recipe, own, metrics, seed, cores, deadline), fold=fold)

    if metrics[0].is_error:
        hidden_ratings(fold)
    answers, active_error = {"model": answers_of(model)}, None
    if active == model:
        answers["active"] = answers["model"]
    elif active is not None:
        try:
            answers["active"] = answers_of(active, active_seconds and time.time() + active_seconds)
        except RecengineError as error:
            active_error = f"The active model could not be trained again. {error}"
    answers["popularity"] = answers_of(Entrant("popular", {}))
    if answers["model"].misses is not None:
        answers["meanRating"] = answer_mean_rating(fold)
    return Exam(metrics[0], answers, active_error)
