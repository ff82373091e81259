"""Tuning: select on validation data, score the test data once, then refit on everything."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from recengine.algorithms.registry import find_algorithm
from recengine.data.dataset import Dataset
from recengine.data.ratings import has_ratings, has_times
from recengine.errors import RecengineError, TrainingError
from recengine.evaluation.answers import Answers
from recengine.evaluation.evaluator import answer_fully, answer_mean_rating, hidden_ratings
from recengine.evaluation.exam import Exam
from recengine.evaluation.folds import Fold
from recengine.evaluation.metrics import Metric
from recengine.filters import Filters
from recengine.model import Model
from recengine.parallel.pool import Cores
from recengine.search.auto.search import AutoSearch
from recengine.search.holdout import folds_of
from recengine.search.importance import importance
from recengine.search.plan import Budget, Plan
from recengine.search.runners import LocalRunner, OpenRunner
from recengine.search.search import CAUTION, Search, Setting
from recengine.search.tasks import StoppedError, TimedPool, examine, train_recipe
from recengine.search.trials import Trial
from recengine.search.turns import TurnSearch
from recengine.training import NO_FILTERS, Progress, Recipe, fixed_cores

_SEARCH_SHARE = 0.9  # of the progress that is reported
_ACTIVE_SHARE = 0.5  # of the budget, at most


@dataclass(frozen=True)
class Study:
    model: Model
    """The best trial's parameters, trained on all the data."""
    best: Trial
    """With constraints or a trade-off, it need not have the highest score."""
    trials: list[Trial]
    validation: dict[str, dict[str, float]]
    """The metrics of the `model` and of `popularity`, on the data that chose the model. Beside
    a model that predicts ratings stand the errors of always predicting the `meanRating`."""
    test: dict[str, dict[str, float]]
    """The same on data that played no part in the choice, and those of the `active` recipe."""
    split: dict[str, Any]
    budget: Budget
    metric: Metric
    answers: dict[str, Answers]
    """What each of those in `test` answered there."""
    active_error: str | None
    """Why an active recipe that was given has no answers."""
    front: list[Trial]
    """With a trade-off, the Pareto front, the most accurate trial first."""
    notes: list[str]
    """What was sampled, skipped or not reached."""
    narrowing: dict[str, Any]
    """For each algorithm, what Algorithm 4 fixed and narrowed."""

    @property
    def unmet(self) -> list[str]:
        """The constraints that the model breaks, because no trial met them all."""
        return self.best.unmet

    @cached_property
    def exam(self) -> Exam:
        """The test figures' intervals over users, the comparisons, and figures for segments."""
        return Exam(self.metric, self.answers, self.active_error)

    @property
    def importance(self) -> dict[str, dict[str, float]]:
        """For each algorithm, how much each parameter mattered."""
        return importance(self.trials)

    @property
    def findings(self) -> dict[str, Any]:
        """As JSON."""
        return {
            "notes": self.notes,
            "unmet": self.unmet,
            "front": [trial.number for trial in self.front],
            "narrowing": self.narrowing,
            "importance": self.importance,
        }


def tune(
    data: Dataset,
    *,
    trials: int | None = None,
    seconds: float | None = None,
    threads: int | None = None,
    against: Model | None = None,
    filters: Filters | Mapping[str, Any] = NO_FILTERS,
    **options: Any,
) -> Study:
    """Search for the best model. The options are the fields of `Plan`, as in a tuning job.

    The recipe of the model given as `against` is trained and tested on the same data as the winner.

    >>> import numpy as np
    >>> data = Dataset.from_matrix(np.random.default_rng(0).random((200, 30)) < 0.2)
    >>> study = tune(data, trials=3, metric="recall@5", space={"factors": [4, 8]})
    >>> len(study.trials), sorted(study.test)
    (3, ['model', 'popularity'])
    """
    plan = Plan.parse({"budget": {"trials": trials, "seconds": seconds}} | options)
    active = None if against is None else Recipe.of(against)
    data = Filters.parse(filters, "filters").apply(data)
    return run_study(data, plan, fixed_cores(threads), active=active)


def run_study(
    data: Dataset,
    plan: Plan,
    cores: Cores,
    earlier: Sequence[Trial] = (),
    seconds_spent: float = 0,
    on_trial: Callable[[Trial], None] = lambda trial: None,
    on_progress: Progress = lambda share: None,
    precedents: Sequence[Trial] = (),
    active: Recipe | None = None,
    open_runner: OpenRunner = LocalRunner,
    on_stage: Callable[[str], None] = lambda stage: None,
) -> Study:
    """Continue from the `earlier` trials of the same plan and data, if there are any.

    `precedents` are good trials of other searches on this dataset, the most trusted first. `auto`
    starts from them, and `cdl` from the best `als` one. `active` is the recipe to compare with.
    """
    began, budget = time.time() - seconds_spent, plan.budget_for(data)
    _require_data(data, plan)
    folds = folds_of(data, plan)
    if plan.rating_error:
        for fold in (folds.validation, folds.test):
            hidden_ratings(fold)

    asked, seed, pool = plan.objective.metrics, plan.seed or 0, TimedPool(cores, None)
    baseline, popularity = (
        examine(Recipe("popular", {}), fold, asked, seed, cores)
        for fold in (folds.validation, folds.test)
    )
    answers, active_error = {"popularity": popularity}, None
    if active is not None:
        precedents = [Trial(number=0, **active._asdict()), *precedents]
        if isinstance(outcome := _examine_active(active, folds.test, plan, cores, budget), str):
            active_error = outcome
        else:
            answers["active"] = outcome

    def report(trial: Trial, share_done: float) -> None:
        on_trial(trial)
        on_progress(_SEARCH_SHARE * share_done)

    is_compared = "active" in answers
    setting = Setting(plan, budget, data, folds.validation, cores, began, precedents, is_compared)
    with closing(open_runner(folds.validation, cores, plan.most_at_once)) as runner:
        search = (AutoSearch if plan.is_automatic else TurnSearch)(setting, runner, earlier, report)
        search.run()
    if (best := search.best) is None:
        first = (search.entrants or search.trials)[0]
        raise TrainingError(f"Every trial failed. The first said: {first.error}")

    on_stage("testing")
    recipe, notes = Recipe(best.algorithm, best.params), search.notes
    if best.unmet:
        notes.append(f"No trial met the constraints. The nearest won: {'; '.join(best.unmet)}.")
    tested = search.take_model(best)
    if tested is None or is_compared or _has_time_for_both(search, best, setting, folds.test):
        tested = None  # so that two models are never held at once
        tested = train_recipe(recipe, folds.test.train, seed, pool)
    else:
        notes.append(
            "To keep within the budget, the winner was not trained again for the test. The test "
            "figures are of the model that was validated, which learnt from fewer events."
        )
    answers = {"model": answer_fully(tested, folds.test, asked, pool)} | answers
    del tested
    on_progress((1 + _SEARCH_SHARE) / 2)
    on_stage("training")

    validation = {"model": best.metrics, "popularity": baseline.report(asked)}
    if answers["model"].misses is not None:
        answers["meanRating"] = answer_mean_rating(folds.test)
    if "rmse" in best.metrics:
        validation["meanRating"] = answer_mean_rating(folds.validation).report(asked)
    return Study(
        model=train_recipe(recipe, data, seed, pool),
        best=best,
        trials=search.trials,
        validation=validation,
        test={name: each.report(asked) for name, each in answers.items()},
        split=folds.describe(),
        budget=budget,
        metric=asked[0],
        answers=answers,
        active_error=active_error,
        front=plan.objective.front(search.entrants),
        notes=notes + ([active_error] if active_error else []),
        narrowing=search.narrowed(),
    )


def _examine_active(
    recipe: Recipe, fold: Fold, plan: Plan, cores: Cores, budget: Budget
) -> Answers | str:
    """Its answers, or why there are none."""
    deadline = budget.seconds and time.time() + _ACTIVE_SHARE * budget.seconds
    try:
        return examine(recipe, fold, plan.objective.metrics, plan.seed or 0, cores, deadline)
    except StoppedError:
        return (
            "The active model was not compared: training it again takes over half of the budget. "
            "Raise budget.seconds."
        )
    except RecengineError as error:
        return f"The active model was not compared, as it cannot be trained again. {error}"


def _require_data(data: Dataset, plan: Plan) -> None:
    data.require_liking()
    for name in plan.algorithms:
        find_algorithm(name).require(data.item_properties.types, data.user_properties.types)
    plan.require_events(has_ratings(data.histories), has_times(data.histories))


def _has_time_for_both(search: Search, best: Trial, setting: Setting, test: Fold) -> bool:
    """For a fit to be tested, besides the one to be served."""
    fits = sum(search.training_seconds(best, data) for data in (test.train, setting.data))
    return time.time() + CAUTION * (fits + best.scoring_seconds) < setting.ends
