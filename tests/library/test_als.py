"""ALS against its objective, written out densely in float64."""

import numpy as np
import pytest

from recengine import Dataset, InvalidInputError, train
from recengine.algorithms.als import ALS
from recengine.search.space import Space

MODES = {"constant": 2.0, "count": 0.2, "ials": 0.05}
every_mode = pytest.mark.parametrize("mode", MODES)
with_and_without_biases = pytest.mark.parametrize("biases", [False, True])


def random_counts(users=40, items=30, seed=0):
    """Rows from empty to nearly full, so that both the exact and the iterative solver run."""
    rng = np.random.default_rng(seed)
    chances = np.outer(np.linspace(0, 1, users), np.linspace(0.1, 1, items))
    return (rng.random((users, items)) < chances) * rng.integers(1, 6, (users, items))


def lambdas(counts, other_side_size, params):
    likes = (counts > 0).sum(axis=1)
    scales = {
        "constant": np.ones(len(counts)),
        "count": likes,
        "ials": likes + other_side_size / params["alpha"],
    }
    return params["regularization"] * scales[params["regularization_mode"]]


def solve(counts, factors, biases, params, other_side_size=None):
    """Each row's exact factors and bias, given those of the columns."""
    design = np.c_[factors, np.ones(len(factors))] if params["biases"] else factors
    design = design.astype(np.float64)
    size = other_side_size or counts.any(axis=0).sum()
    rows = []
    for row, penalty in zip(counts, lambdas(counts, size, params), strict=True):
        weighted = design.T * (1 + params["alpha"] * np.log2(1 + row))
        system = weighted @ design + penalty * np.eye(design.shape[1])
        rows.append(np.linalg.solve(system, weighted @ ((row > 0) - biases)))
    solved = np.array(rows)
    return solved[:, : factors.shape[1]], solved[:, factors.shape[1] :].sum(axis=1)


def predictions(users, user_biases, items, item_biases):
    return users @ items.T + user_biases[:, None] + item_biases


def objective(counts, params, users, user_biases, items, item_biases):
    errors = (counts > 0) - predictions(users, user_biases, items, item_biases)
    total = ((1 + params["alpha"] * np.log2(1 + counts)) * errors**2).sum()
    for side, factors, biases in ((counts, users, user_biases), (counts.T, items, item_biases)):
        sizes = (factors**2).sum(axis=1) + biases**2
        total += lambdas(side, side.any(axis=0).sum(), params) @ sizes
    return total


def parts(model):
    return model.user_factors, model.user_biases, model.item_factors, model.item_biases


def trained(counts, mode="ials", **params):
    usual = {"factors": 5, "alpha": 4, "regularization": MODES[mode], "iterations": 200}
    return train(Dataset.from_matrix(counts), "als", regularization_mode=mode, **usual | params)


@every_mode
@with_and_without_biases
def test_each_side_converges_to_the_exact_solution_given_the_other(mode, biases):
    counts = random_counts()
    model = trained(counts, mode, biases=biases)
    users, user_biases, items, item_biases = parts(model)

    exact_users = solve(counts, items, item_biases, model.params)
    exact_items = solve(counts.T, users, user_biases, model.params)

    for found, exact in zip(parts(model), (*exact_users, *exact_items), strict=True):
        np.testing.assert_allclose(found, exact, atol=2e-3)
    assert np.abs(items).max() > 0.1
    assert item_biases.any() == biases


@every_mode
@with_and_without_biases
def test_the_loss_is_as_low_as_that_of_plain_dense_als(mode, biases):
    counts = random_counts()
    model = trained(counts, mode, biases=biases, factors=20, iterations=30)
    items = np.random.default_rng(0).normal(0, 0.1, (30, 20)), np.zeros(30)
    for _ in range(30):
        users = solve(counts, *items, model.params)
        items = solve(counts.T, *users, model.params)

    plain = objective(counts, model.params, *users, *items)
    assert objective(counts, model.params, *parts(model)) <= plain * 1.002


@every_mode
@with_and_without_biases
@pytest.mark.parametrize("factors", [3, 16, 40])
def test_a_new_history_is_scored_by_its_exact_solution(mode, biases, factors):
    model = trained(random_counts(), mode, biases=biases, factors=factors, iterations=5)
    newcomers = random_counts(seed=1)
    newcomers = newcomers[newcomers.any(axis=1)]
    items = model.item_factors, model.item_biases
    known = model.scorer.known
    newcomers = (newcomers * known)[(newcomers * known).any(axis=1)]

    scores = model.scorer.score_items(Dataset.from_matrix(newcomers).histories)

    exact = predictions(*solve(newcomers, *items, model.params, known.sum()), *items)
    np.testing.assert_allclose(scores[:, known], exact[:, known], atol=2e-3)


@with_and_without_biases
def test_the_cosine_score_compares_directions_and_leaves_biases_out(biases):
    counts = random_counts()[10:]
    model = trained(counts, score="cosine", biases=biases, iterations=5)
    known = model.scorer.known
    items = model.item_factors[known]
    users, _ = solve(counts, model.item_factors, model.item_biases, model.params)

    scores = model.scorer.score_items(model.histories)

    lengths = np.outer(np.linalg.norm(users, axis=1), np.linalg.norm(items, axis=1))
    np.testing.assert_allclose(scores[:, known], users @ items.T / lengths, atol=2e-3)


def test_threads_and_processes_give_identical_factors():
    many_parts = np.random.default_rng(0).random((3000, 400)) < 0.2
    one, *others = (
        trained(many_parts, biases=True, iterations=3, **cores)
        for cores in ({"threads": 1}, {"threads": 3}, {"processes": 2})
    )
    for other in others:
        for left, right in zip(parts(one), parts(other), strict=True):
            np.testing.assert_array_equal(left, right)


@every_mode
@with_and_without_biases
@pytest.mark.parametrize("regularization", [0, 1e-9, 0.01, 1e12])
@pytest.mark.parametrize("alpha", [0.001, 40, 100_000])
@pytest.mark.parametrize(
    "counts",
    [np.eye(10), np.pad(np.eye(9), (0, 1)), np.ones((12, 12)), random_counts()],
    ids=["identity", "empty row", "full", "random"],
)
def test_factors_stay_finite_at_the_ends_of_every_range(
    counts, alpha, regularization, biases, mode
):
    model = trained(
        counts,
        mode,
        factors=15,
        alpha=alpha,
        regularization=regularization,
        biases=biases,
        iterations=8,
    )
    assert all(np.isfinite(part).all() for part in parts(model))
    assert len(model.recommend(["1"], count=5, exclude_seen=False)[0]) == 5


def clustered(users, items, groups, likes_a_user):
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(users), likes_a_user)
    columns = rng.integers(items // groups, size=len(rows)) * groups + rows % groups
    return Dataset.from_frame({"user": rows, "item": columns})


@every_mode
@pytest.mark.parametrize("shape", [(200, 60, 3, 15), (4000, 6000, 30, 8)], ids=["dense", "sparse"])
def test_the_defaults_find_the_tastes_in_dense_and_in_sparse_data(shape, mode):
    groups = shape[2]
    lists = train(clustered(*shape), regularization_mode=mode).recommend(range(200), count=3)
    own = [
        int(item) % groups == user % groups for user, items in enumerate(lists) for item in items
    ]
    assert np.mean(own) > 0.95


def test_two_iterations_come_near_the_final_loss():
    """From random vectors they stay 10% above it."""
    counts = clustered(600, 400, 40, 8).histories.liked.to_matrix().toarray() > 0
    early, final = (
        objective(counts, model.params, *parts(model))
        for model in (trained(counts, "constant", factors=40, iterations=n) for n in (2, 40))
    )
    assert early < 1.02 * final


def test_a_model_records_its_defaults_and_a_search_starts_from_them():
    data = clustered(400, 600, 10, 8)
    params, space = train(data).params, Space.of(ALS, {}, data)

    assert space.start.items() <= params.items()
    for name in ("alpha", "regularization"):
        assert (
            space.ranges[name].low < params[name] / 5 < params[name] * 5 < space.ranges[name].high
        )
    assert params["alpha"] > train(clustered(400, 60, 3, 8)).params["alpha"]


def test_a_purchase_weighs_as_much_as_three_views():
    rows = {"user": list("aabbc"), "item": list("xyyzx")}
    purchase = Dataset.from_frame(rows | {"type": ["purchase"] + ["view"] * 4})
    views = Dataset.from_frame(rows | {"count": [3, 1, 1, 1, 1]})
    plain = Dataset.from_frame(rows)

    bought, viewed, unweighted = (
        train(d, factors=2).item_factors for d in (purchase, views, plain)
    )

    np.testing.assert_array_equal(bought, viewed)
    assert not np.allclose(bought, unweighted)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"factor": 8}, "Did you mean 'factors'"),
        ({"factors": 0}, "factors: Input should be greater than or equal to 1"),
        ({"alpha": float("nan")}, r"^alpha: Input should be a finite number\.$"),
        ({"regularization_mode": "l2"}, r"^regularization_mode: .*'count' or 'ials'\.$"),
        ({"threads": 0}, "at least 1"),
        ({"threads": 1, "processes": 1}, "not both"),
    ],
)
def test_a_bad_parameter_is_refused_by_name(params, message):
    with pytest.raises(InvalidInputError, match=message):
        train(Dataset.from_matrix(np.eye(3)), "als", **params)
