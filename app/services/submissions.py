"""What tuning and training jobs are asked to do, and the checks made before it is queued."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, Self

from pydantic import Field, field_validator, model_validator
from sqlalchemy import exists, select

from app.infra.tables import events
from app.services import jobs, policies
from app.services.service import Session
from recengine.algorithms.registry import find_algorithm
from recengine.data.dataset import Dataset
from recengine.data.feedback import Kind
from recengine.data.histories import NO_TIME
from recengine.errors import InvalidInputError
from recengine.evaluation.metrics import Metric
from recengine.evaluation.splits import Folds, Split, make_folds
from recengine.filters import Filters
from recengine.options import Options
from recengine.promotion import Policy
from recengine.search.holdout import folds_of
from recengine.search.plan import Plan, Seed
from recengine.training import Backend

_PROMOTE = (
    "When the model goes live: `if-not-worse` than the active model's recipe and popularity on "
    "held-out data, `if-first` of its dataset, `always` or `never`."
)
_FLOOR = (
    "The least test value of the metric, or for rmse and mae the most. A model that misses it is "
    "stored, but never goes live by itself."
)


class TuningRequest(Plan):
    filters: Filters = Filters()
    """Which events to learn from."""
    promote: Policy = Field("if-not-worse", description=_PROMOTE)
    floor: float | None = Field(None, description=_FLOOR)

    @property
    def metrics(self) -> list[Metric]:
        return self.objective.metrics

    def folds(self, data: Dataset) -> Folds:
        return folds_of(data, self)


class TrainingRequest(Options):
    algorithm: str = "als"
    params: dict[str, Any] = {}
    """`GET /v1/algorithms` lists each algorithm's parameters and their defaults."""
    seed: Seed = 0
    backend: Backend = "threads"
    """Threads are faster; processes work over shared memory."""
    filters: Filters = Filters()
    """Which events to learn from."""
    promote: Policy = Field("if-first", description=_PROMOTE)
    floor: float | None = Field(None, description=_FLOOR)
    metric: str | None = None
    """With this, `split`, `floor` or `if-not-worse`, the recipe is also trained without some data
    and tested on that. By default for ndcg@10."""
    split: Split | None = None

    @field_validator("metric")
    @classmethod
    def _check_metric(cls, metric: str | None) -> str | None:
        return metric if metric is None else str(Metric.parse(metric))

    @model_validator(mode="after")
    def _check_params(self) -> Self:
        algorithm = find_algorithm(self.algorithm)
        params = algorithm.parse_recipe(self.params)
        if self.metrics[0].is_error:
            needed = algorithm.rating_params.items()
            if not algorithm.predicts_ratings or any(getattr(params, k) != v for k, v in needed):
                raise ValueError(
                    f"With these parameters {self.algorithm} predicts no ratings, so it has no "
                    f"{self.metric}. Choose a metric such as ndcg@10, or a rating model"
                )
            if self.split and self.split.hides_only_likes:
                raise ValueError(
                    f"{self.metric} cannot be measured with the split {self.split.method!r}. "
                    "Choose 'time', 'random' or 'users'"
                )
        return self

    @property
    def asks_for_figures(self) -> bool:
        return any(each is not None for each in (self.metric, self.split, self.floor))

    @property
    def is_measured(self) -> bool:
        return self.asks_for_figures or self.promote == "if-not-worse"

    @property
    def metrics(self) -> list[Metric]:
        return [Metric.parse(self.metric or Plan.model_fields["metric"].default)]

    def folds(self, data: Dataset) -> Folds:
        return make_folds(data, self.split or Split(), self.seed)


class RetrainingRequest(TrainingRequest):
    """A stored model's recipe. A search may have left values in it that a person would be refused."""

    @model_validator(mode="after")
    def _check_params(self) -> Self:
        return self


def submit_tuning(session: Session, plan: TuningRequest) -> str:
    _check_needs(session, plan.algorithms, plan.require_events)
    return _submit(session, "tuning", plan.model_dump(mode="json", exclude_unset=True))


def submit_training(session: Session, request: TrainingRequest) -> str:
    algorithm = find_algorithm(request.algorithm)
    require_events = partial(algorithm.require_events, params=algorithm.parse(request.params))
    _check_needs(session, [algorithm.name], require_events)
    return _submit(session, "training", request.model_dump(mode="json", exclude_none=True))


def _submit(session: Session, kind: jobs.JobKind, request: dict[str, Any]) -> str:
    job_id = jobs.add(session, kind, request)
    policies.give_way(session, f"It gave way to the {kind} job {job_id}.")
    return job_id


def _check_needs(
    session: Session, algorithms: Iterable[str], require_events: Callable[[bool, bool], None]
) -> None:
    """While imports are pending, only the job itself can tell."""

    def has_event(*conditions: Any) -> bool:
        visible = session.visible(events)
        return bool(session.execute(select(exists().where(visible, *conditions))).scalar())

    with session.snapshot():
        if jobs.has_unfinished(session, *jobs.DATA_KINDS):
            return
        if not has_event():
            raise InvalidInputError(
                f"The dataset {session.state.id!r} has no interactions to learn from. Import some "
                "first; if you did, its list of jobs says why that failed."
            )
        for name in algorithms:
            find_algorithm(name).require(session.config.types["item"], session.config.types["user"])
        with suppress(
            InvalidInputError
        ):  # most jobs need neither, and looking can read every event
            require_events(False, False)
            return
        require_events(
            has_event(events.c.kind == Kind.RATING.value), has_event(events.c.time != NO_TIME)
        )
