"""The cold-item split, and a CDL search that starts from ALS."""

import numpy as np
import pytest

from recengine import Dataset, InvalidInputError, TrainingError, tune
from recengine.evaluation.splits import Split, make_folds
from recengine.search.plan import Plan
from recengine.search.trials import Trial
from recengine.tuning import run_study
from tests.library.content.shop import IDS, MATRIX, shop

DATA = shop()
QUICK = {"iterations": 2, "hidden_size": 8}
SHARED = ["factors", "alpha", "regularization"]
COLD = {"method": "cold-items", "share": 0.25}


def study(algorithms=("cdl",), trials=6, space=None, split=None, strategy="random", **arguments):
    space = {"cdl": QUICK | {"factors": {"low": 2, "high": 12}}} | (space or {})
    options = {"algorithms": algorithms, "budget": {"trials": trials}, "space": space, "seed": 0}
    plan = Plan.parse(options | {"strategy": strategy, "split": split or {}})
    return run_study(DATA, plan, lambda: 1, **arguments)


def shared_params(trial):
    return [trial.params[name] for name in SHARED]


def test_cold_items_have_no_training_events_and_are_all_that_is_ranked():
    folds = make_folds(DATA, Split.parse(COLD), seed=0)
    for fold in (folds.test, folds.validation):
        assert not fold.candidates[fold.train.histories.items].any()
        assert not fold.candidates[fold.shown.items].any()
        assert fold.candidates[fold.hidden.columns].all()
    assert folds.test.candidates.sum() == 15
    assert len(folds.test.hidden.columns) == MATRIX[:, folds.test.candidates].sum()
    assert not (folds.test.candidates & folds.validation.candidates).any()


def test_on_cold_items_content_wins_and_als_scores_like_popularity():
    options = {"split": COLD, "metric": "precision@3", "trials": 1, "threads": 1}
    by_content, by_als = (
        tune(DATA, algorithms=[a], **options).test for a in ("content-knn", "als")
    )
    assert by_content["model"]["precision@3"] > 2 * by_content["popularity"]["precision@3"]
    assert by_als["model"] == by_als["popularity"]
    assert by_als["model"]["coverage@3"] == 3 / 15


@pytest.mark.parametrize("strategy", ["gp", "random"])
def test_cdl_starts_from_the_best_of_a_short_als_search(strategy):
    result = study(trials=9, strategy=strategy)
    als, cdl = result.trials[:3], result.trials[3:]
    best = max(als, key=lambda trial: trial.score)

    assert [trial.algorithm for trial in result.trials] == ["als"] * 3 + ["cdl"] * 6
    assert all(trial.params["factors"] <= 12 for trial in als)
    assert shared_params(cdl[0]) == shared_params(best)
    assert all(0.33 < trial.params["alpha"] / best.params["alpha"] < 3.01 for trial in cdl)
    assert result.model.algorithm == "cdl"


def test_als_may_win_only_if_it_was_asked_for():
    hopeless = {"cdl": QUICK | {"factors": 4, "optimizer": "sgd", "learning_rate": 100}}
    assert study(["cdl", "als"], space=hopeless).model.algorithm == "als"
    with pytest.raises(TrainingError, match="learning_rate"):
        study(space=hopeless)


def test_an_earlier_search_of_als_makes_another_needless():
    params = {"factors": 5, "alpha": 3.0, "regularization": 0.02, "biases": True}
    best = Trial(number=1, algorithm="als", params=params, status="succeeded", score=0.5)
    worse = best.model_copy(update={"params": params | {"factors": 9}, "score": 0.1})
    trials = study(trials=3, precedents=[worse, best]).trials

    assert shared_params(trials[0]) == shared_params(best)
    assert [(trial.algorithm, trial.params["biases"]) for trial in trials] == [("cdl", True)] * 3


@pytest.mark.parametrize("finished", [1, 2, 4])
def test_a_resumed_search_goes_on_as_the_whole_one_did(finished):
    whole = study().trials
    resumed = study(earlier=whole[:finished]).trials
    assert [trial.params for trial in resumed] == [trial.params for trial in whole]


def test_no_als_search_comes_first_on_cold_items_or_with_no_trials_to_spare():
    for result in (study(split=COLD, trials=3), study(trials=2)):
        assert {trial.algorithm for trial in result.trials} == {"cdl"}


def test_tuning_without_properties_is_refused_before_any_trial():
    with pytest.raises(InvalidInputError, match="item properties"):
        tune(Dataset.from_matrix(MATRIX), algorithms=["als", "cdl"], trials=1)


def test_properties_line_up_with_ids_and_survive_saving(tmp_path):
    (tmp_path / "items.csv").write_text("item_id,colour\nnew,red\n1,blue\n")
    data = DATA.with_items(tmp_path / "items.csv").with_users({"user": ["x", "0"], "age": [30, 40]})
    data.save(tmp_path / "data")
    loaded = Dataset.load(tmp_path / "data")
    items, users = loaded.item_properties.to_rows(), loaded.user_properties.to_rows()

    assert loaded.items.at(np.arange(61)) == [*IDS, "new"]
    assert [items[row]["colour"] for row in (0, 1, 60)] == [None, "blue", "red"]
    assert (items[1]["title"], items[60]["title"]) == (
        DATA.item_properties.to_rows()[1]["title"],
        None,
    )
    assert [users[row]["age"] for row in (0, 1, 150)] == [40, None, 30]
    assert (len(loaded.histories), loaded.histories.item_count) == (151, 61)
