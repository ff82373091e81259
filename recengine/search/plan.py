"""What a tuning run is asked to do."""

from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from recengine.algorithms.blend import BLEND
from recengine.algorithms.registry import ALGORITHMS, find_algorithm
from recengine.data.dataset import Dataset
from recengine.errors import InvalidInputError, unknown_name
from recengine.evaluation.metrics import Metric
from recengine.evaluation.splits import Split
from recengine.options import Options
from recengine.search.auto.families import FOR_LISTS, FOR_RATINGS
from recengine.search.narrowing import Narrowing
from recengine.search.objectives import Bounds, Objective, parse_measure
from recengine.search.space import Space
from recengine.search.strategies.auto import Auto
from recengine.search.strategies.base import Strategy
from recengine.search.strategies.registry import create_strategy

MAX_TRIALS = 10_000

Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Budget(Options):
    """The search ends at whichever limit comes first."""

    trials: Annotated[int, Field(ge=1, le=MAX_TRIALS)] | None = None
    seconds: Annotated[float, Field(gt=0, le=30 * 86_400)] | None = None
    """Includes the test and the final refit. The first successful trial always finishes."""


def _usual_strategy(chosen: dict[str, Any]) -> str:
    return "gp" if chosen["narrowing"] else Auto.name


def _usual_algorithms(chosen: dict[str, Any]) -> list[str]:
    return [] if chosen["strategy"] == Auto.name else ["als"]


class Plan(Options):
    narrowing: Narrowing | None = None
    """Algorithm 4: a random phase and a small grid that fix or narrow parameters first. `{}` takes
    the defaults."""
    strategy: Annotated[str, Field(default_factory=_usual_strategy)]
    """By default `auto`, or with narrowing `gp`."""
    algorithms: Annotated[list[str], Field(default_factory=_usual_algorithms)]
    """By default `auto` chooses, and may blend; any other strategy searches `als`. With `auto`, add
    `blend` to allow a mix of those that you list."""
    strategy_options: dict[str, Any] = {}
    budget: Budget = Budget()
    """By default one to ten minutes, according to the data's size, and except with `auto` at most 30
    trials."""
    metric: str = "ndcg@10"
    trade_off: str | None = None
    """A second metric, such as `coverage@10`, or `latency`. The search then seeks the Pareto front
    of the two, and the trial on it with the best product wins."""
    constraints: dict[str, Bounds] = {}
    """A `min` or a `max` for any metric, or for `latency` in milliseconds."""
    space: dict[str, Any] = {}
    """For each parameter a fixed value, a list of choices, or `{"low", "high", "log"}`. Under an
    algorithm's name they apply to it alone."""
    split: Split = Split()
    seed: Seed | None = None
    """With a trial budget, it makes the search repeatable. Without it, the seed is 0."""
    parallel_trials: Annotated[int, Field(ge=1, le=256)] | None = None
    """The most trials to run at once, each in its own process. By default, chosen from the cores
    and the data's size; or 1, if the search is to be repeatable."""

    @field_validator("algorithms")
    @classmethod
    def _check_algorithms(cls, names: list[str]) -> list[str]:
        return [find_algorithm(name).name for name in dict.fromkeys(names)]

    @field_validator("metric")
    @classmethod
    def _check_metric(cls, metric: str) -> str:
        return str(Metric.parse(metric))

    @field_validator("trade_off")
    @classmethod
    def _check_trade_off(cls, name: str | None) -> str | None:
        return name if name is None else parse_measure(name)

    @field_validator("constraints")
    @classmethod
    def _check_constraints(cls, constraints: dict[str, Bounds]) -> dict[str, Bounds]:
        parsed = {parse_measure(name): bounds for name, bounds in constraints.items()}
        if len(parsed) < len(constraints):
            raise ValueError("a metric is named twice; give its min and max in one entry")
        return parsed

    @model_validator(mode="after")
    def _check_search(self) -> Self:
        if self.trade_off == self.metric:
            raise ValueError("tradeOff must differ from metric, as coverage@10 does from recall@10")
        if not (self.algorithms or self.is_automatic):
            raise ValueError("algorithms is empty; list at least one, or leave it out")
        if self.narrowing and self.is_automatic:
            raise ValueError("auto narrows by itself; with narrowing, choose a strategy such as gp")
        if self.narrowing:
            self.narrowing.require_room(self.budget.trials, len(self.algorithms))
        self.create_strategy()
        self.spaces()
        if self.rating_error:
            self._check_ratings_are_predicted()
        return self

    @property
    def objective(self) -> Objective:
        return Objective(Metric.parse(self.metric), self.trade_off, self.constraints)

    @property
    def candidates(self) -> list[str]:
        """The algorithms that the search may train, before the data is looked at."""
        if not self.is_automatic:
            return self.algorithms
        if listed := [name for name in self.algorithms if name != BLEND.name]:
            return listed
        # An algorithm that lacks a parameter would ignore what the space says of it.
        named, usual = (
            self.space.keys() - ALGORITHMS,
            FOR_RATINGS if self.rating_error else FOR_LISTS,
        )
        shared = {name: len(named & ALGORITHMS[name].params.model_fields.keys()) for name in usual}
        whole = [name for name in usual if shared[name] == len(named)]
        return whole or [name for name in usual if shared[name]] or list(usual)

    @property
    def is_automatic(self) -> bool:
        return self.strategy == Auto.name

    def horizon(self, data: Dataset) -> float:
        """The seconds of the budget, or else those that suit the data's size."""
        return self.budget.seconds or min(600, 60 + data.event_count // 10_000)

    def budget_for(self, data: Dataset) -> Budget:
        if self.budget.trials or self.budget.seconds:
            return self.budget
        return Budget(trials=None if self.is_automatic else 30, seconds=self.horizon(data))

    @property
    def rating_error(self) -> Metric | None:
        """The first error of predicted ratings that the objective speaks of, if any."""
        return next((metric for metric in self.objective.metrics if metric.is_error), None)

    def _check_ratings_are_predicted(self) -> None:
        if self.split.hides_only_likes:
            raise ValueError(
                f"{self.rating_error} cannot be measured with the split {self.split.method!r}, "
                "which hides liked items. Choose 'time', 'random' or 'users'"
            )
        for name in self.candidates:
            if not ALGORITHMS[name].predicts_ratings:
                able = ", ".join(n for n, other in ALGORITHMS.items() if other.predicts_ratings)
                raise ValueError(
                    f"{name} predicts no ratings, so it has no {self.rating_error}. Choose a "
                    f"metric such as ndcg@10, or algorithms that predict ratings: {able}"
                )
            for key, value in ALGORITHMS[name].rating_params.items():
                if self.overrides(name)[key] != value:
                    raise ValueError(
                        f"{name} has an {self.rating_error} only if {key} is {value!r}. "
                        f"Remove {key} from space"
                    )

    def require_events(self, has_ratings: bool, has_times: bool) -> None:
        """Refuse events that lack what the metric, an algorithm or its fixed parameters need."""
        if self.rating_error and not has_ratings:
            raise InvalidInputError(
                f"{self.rating_error} measures predicted ratings, and this dataset has no ratings. "
                "Import some, or choose a metric such as ndcg@10."
            )
        for name, space in self.spaces().items():
            if name in self.algorithms:
                # The ranges that are searched by default are fitted to the data later.
                asked = {
                    key: value for key, value in space.start.items() if key in self.overrides(name)
                }
                params = ALGORITHMS[name].parse(space.fixed | asked)
                ALGORITHMS[name].require_events(has_ratings, has_times, params)

    @property
    def is_repeatable(self) -> bool:
        return self.seed is not None and self.budget.trials is not None

    @property
    def most_at_once(self) -> int | None:
        """A trial that is chosen while others run would depend on which of them had ended."""
        is_in_order = self.narrowing is not None or self.create_strategy().reads_results
        return self.parallel_trials or (1 if self.is_repeatable and is_in_order else None)

    def create_strategy(self) -> Strategy:
        return create_strategy(self.strategy, self.strategy_options)

    def spaces(self, data: Dataset | None = None) -> dict[str, Space]:
        fields = {name: ALGORITHMS[name].params.model_fields for name in self.candidates}
        parameters = [parameter for names in fields.values() for parameter in names]
        for key, spec in self.space.items():
            if key not in parameters and not (key in fields and isinstance(spec, dict)):
                raise unknown_name("entry in space", key, dict.fromkeys(parameters))
        return {name: Space.of(ALGORITHMS[name], self.overrides(name), data) for name in fields}

    def overrides(self, algorithm: str) -> dict[str, Any]:
        """The part of `space` that applies to this algorithm."""
        fields = ALGORITHMS[algorithm].params.model_fields
        general = {key: spec for key, spec in self.space.items() if key in fields}
        required = ALGORITHMS[algorithm].rating_params if self.rating_error else {}
        return dict(required) | general | dict(self.space.get(algorithm, {}))
