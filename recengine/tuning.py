"""Tuning: select on validation data, score the test data once, then refit on everything."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from recengine.algorithms.registry import find_algorithm
from recengine.data.dataset import Dataset
from recengine.data.ratings import has_ratings, has_times
from recengine.errors import TrainingError
from recengine.evaluation.evaluator import (
    hidden_ratings,
    score_fold,
    score_fully,
    score_mean_rating,
)
from recengine.evaluation.folds import Fold
from recengine.evaluation.metrics import Metric
from recengine.evaluation.splits import make_folds
from recengine.model import Model
from recengine.parallel.pool import Cores, Pool
from recengine.search.plan import Plan
from recengine.search.runners import LocalRunner, OpenRunner
from recengine.search.search import Search
from recengine.search.trials import Trial
from recengine.training import Progress, fit, fixed_cores

_SEARCH_SHARE = 0.9  # of the progress that is reported


@dataclass(frozen=True)
class Study:
    model: Model
    """The best trial's parameters, trained on all the data."""
    best: Trial
    trials: list[Trial]
    validation: dict[str, dict[str, float]]
    """The metrics of the `model` and of `popularity`, on the data that chose the model. Beside
    a model that predicts ratings stand the errors of always predicting the `meanRating`."""
    test: dict[str, dict[str, float]]
    """The same on data that played no part in the choice."""
    split: dict[str, Any]


def tune(
    data: Dataset,
    *,
    trials: int | None = None,
    seconds: float | None = None,
    threads: int | None = None,
    **options: Any,
) -> Study:
    """Search for the best model. The options are the fields of `Plan`, as in a tuning job.

    >>> import numpy as np
    >>> data = Dataset.from_matrix(np.random.default_rng(0).random((200, 30)) < 0.2)
    >>> study = tune(data, trials=3, metric="recall@5", space={"factors": [4, 8]})
    >>> len(study.trials), sorted(study.test)
    (3, ['model', 'popularity'])
    """
    plan = Plan.parse({"budget": {"trials": trials, "seconds": seconds}} | options)
    return run_study(data, plan, fixed_cores(threads))


def run_study(
    data: Dataset,
    plan: Plan,
    cores: Cores,
    earlier: Sequence[Trial] = (),
    seconds_spent: float = 0,
    on_trial: Callable[[Trial], None] = lambda trial: None,
    on_progress: Progress = lambda share: None,
    precedents: Sequence[Trial] = (),
    open_runner: OpenRunner = LocalRunner,
) -> Study:
    """Continue from the `earlier` trials of the same plan and data, if there are any.

    `precedents` are trials of another search on this dataset. With an `als` one among them, `cdl`
    starts from the best, and needs no `als` search of its own.
    """
    started = time.time() - seconds_spent
    data.require_liking()
    for name in plan.algorithms:
        find_algorithm(name).require(data.item_properties.types, data.user_properties.types)
    plan.require_events(has_ratings(data.histories), has_times(data.histories))
    seed = plan.seed or 0
    folds = make_folds(data, plan.split, seed)
    metric = Metric.parse(plan.metric)
    if metric.is_error:
        for fold in (folds.validation, folds.test):
            hidden_ratings(fold)

    def report(trial: Trial) -> None:
        on_trial(trial)
        on_progress(_SEARCH_SHARE * search.share_done)

    def trained(on: Dataset, name: str, params: dict[str, Any]) -> Model:
        algorithm = find_algorithm(name)
        return fit(on, algorithm, algorithm.parse(params), seed, cores)

    validation_baseline, test_baseline = (
        score_fold(trained(fold.train, "popular", {}), fold, metric.with_siblings(), Pool(cores))
        for fold in (folds.validation, folds.test)
    )
    budget = plan.budget.for_data(data)
    at_once = plan.parallel_trials or (1 if plan.is_repeatable else None)
    with closing(open_runner(folds.validation, cores, at_once)) as runner:
        search = Search(
            plan, budget, folds.validation, runner, started, earlier, report, precedents
        )
        search.run()
    if (best := search.best) is None:
        raise TrainingError(f"Every trial failed. The first said: {search.entrants[0].error}")

    recipe = best.algorithm, best.params
    test = score_fully(trained(folds.test.train, *recipe), folds.test, metric, Pool(cores))
    on_progress((1 + _SEARCH_SHARE) / 2)
    return Study(
        model=trained(data, *recipe),
        best=best,
        trials=search.trials,
        validation=_beside_baselines(best.metrics, validation_baseline, folds.validation),
        test=_beside_baselines(test, test_baseline, folds.test),
        split=folds.describe(),
    )


def _beside_baselines(
    model: dict[str, float], popularity: dict[str, float], fold: Fold
) -> dict[str, dict[str, float]]:
    results = {"model": model, "popularity": popularity}
    return results | ({"meanRating": score_mean_rating(fold)} if "rmse" in model else {})
