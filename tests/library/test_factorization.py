"""`biased-mf` and `fm`: each solver against its objective, and what the contract suite leaves out."""

import subprocess
import sys
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import scipy.sparse as sp

from recengine import Dataset, InvalidInputError, Model, TrainingError, evaluate, train, tune
from recengine.algorithms.biased_mf import BIASED_MF
from recengine.algorithms.fm import FM
from recengine.factorization.sides import BIAS_PENALTY
from recengine.parallel.pool import Pool
from recengine.scoring.machines import embed
from tests.library.examples import data_for, group_of, grouped_data, grouped_matrix

NOISE = 0.2
RECIPES = [
    *(("biased-mf", {"solver": solver}) for solver in ("als", "sgd", "ccd++")),
    ("biased-mf", {"periods": 3}),
    *(("fm", {"loss": "rating", "solver": solver}) for solver in ("als", "sgd", "mcmc")),
]
every_recipe = pytest.mark.parametrize(("name", "params"), RECIPES, ids=str)
DESCRIBED = {"ratings", "item properties", "user properties"}


def planted(extra=lambda users, items, shares: 0, scale=1):
    """Training and test ratings of rank two, with biases, and `extra` by the share of time gone."""
    rng = np.random.default_rng(0)
    of_users, of_items = rng.normal(0, 0.6, (150, 3)), rng.normal(0, 0.6, (80, 3))
    users, items = np.nonzero(rng.random((150, 80)) < 0.6)
    shares = rng.random(len(users))
    tastes = (of_users[users, :2] * of_items[items, :2]).sum(axis=1)
    ratings = 5 + tastes + of_users[users, 2] + of_items[items, 2] + extra(users, items, shares)
    ratings = scale * (ratings + rng.normal(0, NOISE, len(users)))
    times = (1.6e9 + 1e8 * shares).astype(int)
    data = Dataset.from_frame({"user": users, "item": items, "rating": ratings, "timestamp": times})
    is_test = rng.random(data.event_count) < 0.1
    return data.where(~is_test), data.where(is_test)


KNOWN, TEST = planted()


def rmse(known, test, name, **params):
    return evaluate(train(known, name, threads=1, **params), test, ["rmse"])["rmse"]


def stepped(algorithm, data, **params):
    trainer = algorithm.trainer(data, algorithm.parse(params), Pool(lambda: 1), 0)
    for _ in range(trainer.epochs):
        trainer.step()
    return trainer


@every_recipe
def test_planted_ratings_are_recovered_on_any_scale_and_survive_storage(name, params, tmp_path):
    known, test = planted(scale=10)
    model = train(known, name, threads=1, factors=4, **params)
    assert (
        evaluate(model, test, ["rmse"])["rmse"] < 10 * 1.7 * NOISE < test.histories.values.std() / 2
    )

    model.without_users().save(tmp_path / "model")
    asked = known.histories, test.histories.rows, test.histories.items
    stored = Model.load(tmp_path / "model").rating_scorer
    np.testing.assert_array_equal(stored.predict(*asked), model.scorer.predict(*asked))


@every_recipe
def test_single_predictions_agree_with_whole_rows_also_for_an_empty_history(name, params):
    scorer = train(KNOWN, name, factors=3, iterations=3, **params).scorer
    histories, (rows, items) = KNOWN.histories.take(np.array([5, -1, 2])), np.indices((3, 80))
    predicted = scorer.predict(histories, rows.ravel(), items.ravel()).reshape(3, 80)
    np.testing.assert_allclose(predicted, scorer.estimate(histories), atol=1e-4)


def dense_rows(trainer):
    ratings, sides = trainer.ratings, (trainer.users, trainer.items)
    features = sp.hstack([sides[0].features[ratings.users], sides[1].features[ratings.items]])
    return features.toarray().astype(float)


@pytest.mark.parametrize(
    ("algorithm", "params", "tolerance"),
    [
        (BIASED_MF, {"solver": "als"}, 0.01),
        (BIASED_MF, {"solver": "ccd++"}, 0.01),
        (BIASED_MF, {"solver": "sgd", "iterations": 1000}, 0.05),
        (FM, {"loss": "rating", "solver": "als", "iterations": 500}, 0.05),
        (FM, {"loss": "rating", "solver": "sgd", "iterations": 1000}, 0.5),
    ],
)
def test_each_solver_reaches_a_flat_point_of_the_objective(algorithm, params, tolerance):
    data = grouped_data(DESCRIBED, users=30)
    trainer = stepped(algorithm, data, **{"factors": 2, "iterations": 100} | params)
    x, sides = dense_rows(trainer), (trainer.users, trainer.items)
    v, w, penalties = (
        np.concatenate([getattr(side, name) for side in sides])
        for name in ("vectors", "biases", "penalties")
    )
    is_id = np.concatenate([np.arange(len(side.biases)) < side.id_count for side in sides])
    pairs = np.einsum("nj,jl,nl->n", x, np.triu(v @ v.T, 1), x, optimize=True)
    errors = trainer.ratings.targets - x @ w - pairs

    of_vectors = (x.T * errors) @ (x @ v) - ((x**2).T @ errors + penalties)[:, None] * v
    of_biases = x.T @ errors - np.where(is_id, BIAS_PENALTY, penalties) * w
    assert np.abs(penalties[:, None] * v).max() > 2
    assert max(np.abs(of_vectors).max(), np.abs(of_biases).max()) < tolerance

    scorer = trainer.export()
    served = scorer.estimate(data.histories)[trainer.ratings.users, trainer.ratings.items]
    trained = scorer.mean + scorer.spread * (trainer.ratings.values - errors)
    np.testing.assert_allclose(served, trained, atol=tolerance / 2)


def test_the_linear_time_form_equals_the_sum_over_pairs():
    rng = np.random.default_rng(0)
    x, v, w = rng.normal(size=6), rng.normal(size=(6, 3)), rng.normal(size=6)
    pairs = sum(v[j] @ v[k] * x[j] * x[k] for j, k in combinations(range(6), 2))
    user, item = (embed(sp.csr_matrix(x[own]), v[own], w[own]) for own in (np.s_[:2], np.s_[2:]))
    assert user[1] + item[1] + user[0][0] @ item[0][0] == pytest.approx([x @ w + pairs])


@pytest.mark.parametrize("solver", ["als", "sgd", "ccd++"])
@pytest.mark.parametrize(
    "effect",
    [
        lambda users, items, shares: 2.0 * (shares > 0.5),
        lambda users, items, shares: (items % 2 - 0.5) * 3 * np.sign(shares - 0.5),
        lambda users, items, shares: (users % 2 - 0.5) * 6 * (shares - 0.5),
        lambda users, items, shares: (users % 2 - 0.5) * (items % 2 - 0.5) * 10 * shares,
    ],
    ids=["mean", "item bias", "user bias", "user factors"],
)
def test_terms_for_time_capture_what_changes(effect, solver):
    static = {"solver": solver, "factors": 4, "regularization": 0.5}
    timed = static | {"periods": 2, "period_regularization": 3, "drift_regularization": 0.3}
    with_time, without = (rmse(*planted(effect), "biased-mf", **each) for each in (timed, static))
    assert with_time < 0.7 * without


def test_a_prediction_without_a_time_is_for_the_last_period():
    known, _ = planted(lambda users, items, shares: 2.0 * (shares > 0.5))
    predicted = train(known, "biased-mf", periods=2).predict(["nobody"] * 80, range(80))
    assert np.mean(predicted) == pytest.approx(known.histories.values.mean() + 1, abs=0.2)


def test_als_gives_the_same_model_on_threads_and_processes(monkeypatch):
    monkeypatch.setattr("recengine.factorization.mf._RATINGS_A_PART", 500)
    one, *others = (
        train(KNOWN, "biased-mf", iterations=2, **cores).scorer.vectors
        for cores in ({"threads": 1}, {"threads": 3}, {"processes": 2})
    )
    np.testing.assert_array_equal(others, [one, one])


@pytest.mark.parametrize("params", [{}, *(p for name, p in RECIPES if name == "fm")], ids=str)
def test_properties_place_an_item_without_events(params):
    data = grouped_data(DESCRIBED)
    model = train(data.where(data.histories.items != 25), "fm", factors=4, **params)
    scores = model.scorer.score_items(data.where(data.histories.items != 25).histories)[:, 25]
    assert scores[1::3].min() > max(np.median(scores[0::3]), np.median(scores[2::3]))
    assert {group_of(item) for item in model.similar("25", 3)} == {1}


@pytest.mark.parametrize("solver", ["als", "sgd", "mcmc"])
def test_properties_predict_the_ratings_of_a_user_without_any(solver):
    data = grouped_data(DESCRIBED)
    known, test = (data.where((data.histories.rows < 120) == keep) for keep in (True, False))
    params = {"loss": "rating", "solver": solver, "factors": 4}
    assert (
        rmse(known, test, "fm", **params)
        < rmse(known, test, "fm", **params, use_properties=False) / 2
    )


def test_properties_give_a_newcomer_a_list_and_bad_ones_are_refused():
    model = train(grouped_data(DESCRIBED), "fm").without_users()
    items = model.recommend_from([], 5, properties={"tags": ["group2"]})
    assert {group_of(item) for item in items} == {2}
    for properties, message in (({"tag": []}, "Did you mean 'tags'"), ({"size": "XL"}, "types")):
        with pytest.raises(InvalidInputError, match=message):
            model.recommend_from([], properties=properties)


def test_properties_that_say_nothing_leave_a_machine_of_ids():
    data = data_for((), grouped_matrix())
    alike = data.with_items({"item": [str(n) for n in range(60)], "shop": ["ours"] * 60})
    assert train(alike, "fm").recommend(["0"]) == train(data, "fm").recommend(["0"])


def test_a_search_for_rmse_gives_fm_its_rating_loss():
    options = {"algorithms": ["fm", "biased-mf"], "metric": "rmse", "trials": 2, "threads": 1}
    study = tune(KNOWN, space={"factors": 4}, **options)
    assert [t.params["loss"] for t in study.trials if t.algorithm == "fm"] == ["rating"]
    assert study.test["model"]["rmse"] < study.test["meanRating"]["rmse"] / 2
    with pytest.raises(InvalidInputError, match="only if loss is 'rating'"):
        tune(KNOWN, space={"loss": "ranking"}, **options)


@pytest.mark.parametrize(
    ("name", "params", "needs", "message"),
    [
        ("fm", {"solver": "mcmc"}, {"ratings"}, "set loss to 'rating'"),
        ("fm", {"loss": "rating"}, (), "With these parameters, fm learns from ratings"),
        ("biased-mf", {"periods": 4}, {"ratings"}, "has a timestamp"),
    ],
)
def test_parameters_that_cannot_work_are_refused(name, params, needs, message):
    with pytest.raises(InvalidInputError, match=message):
        train(grouped_data(needs), name, **params)


def test_divergence_is_an_error_and_not_a_model():
    with pytest.raises(TrainingError, match="Lower learning_rate"):
        train(KNOWN, "biased-mf", solver="sgd", learning_rate=10)


@every_recipe
def test_ratings_that_are_all_alike_are_predicted_as_such(name, params):
    histories = replace(KNOWN.histories, values=np.full(KNOWN.event_count, 7, np.float32))
    model = train(replace(KNOWN, histories=histories), name, factors=2, **params)
    assert model.predict(["0", "nobody"], ["1", "1"]) == pytest.approx([7, 7], abs=0.05)


def test_serving_loads_none_of_the_training_kernels():
    script = "import sys, recengine; sys.exit('recengine.kernels.ratings' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("biased-mf", {"learning_rate": 0.5}),
        ("biased-mf", {"drift_regularization": 9}),
        ("fm", {"loss": "rating", "regularization": 9}),
        ("fm", {"loss": "rating", "negatives": 9}),
        ("cdl", {"depth": 0, "hidden_size": 9}),
    ],
)
def test_a_parameter_that_would_do_nothing_is_refused(name, params):
    with pytest.raises(InvalidInputError, match=f"{list(params)[-1]} has an effect only"):
        train(Dataset.from_matrix([[1]]), name, **params)
