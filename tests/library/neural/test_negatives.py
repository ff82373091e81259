import numpy as np
import pytest

from recengine import Dataset
from recengine.neural.negatives import NO_ITEM, NegativeSampler

PAIRS = Dataset.from_matrix(
    [[1, 0, 0, 0], [1, 1, 0, 0], [1, 0, 0, 0], [1, 1, 0, 1]]
).histories.pairs


@pytest.mark.parametrize(
    ("power", "weights"), [(0, [1, 1, 0, 1]), (0.5, [2, 2**0.5, 0, 1]), (1, [4, 2, 0, 1])]
)
def test_items_are_drawn_by_a_power_of_their_popularity_and_new_ones_never(power, weights):
    sampler = NegativeSampler(PAIRS, power, np.random.default_rng(0))
    expected = np.divide(weights, sum(weights))

    np.testing.assert_allclose(sampler.chances, expected)
    np.testing.assert_allclose(np.bincount(sampler.draw(50_000)) / 50_000, expected, rtol=0.04)


def test_a_row_gets_only_items_that_it_lacks():
    sampler = NegativeSampler(PAIRS, 0, np.random.default_rng(0))
    drawn = sampler.draw_unseen(np.repeat([0, 1, 3], 100)).reshape(3, 100)

    assert [set(row) for row in drawn] == [{1, 3}, {3}, {NO_ITEM}]
