from recengine.algorithms.footprints import footprints
from recengine.algorithms.registry import ALGORITHMS


def test_every_algorithm_states_its_memory_and_ease_shows_its_square():
    found = footprints()

    assert list(found) == list(ALGORITHMS)
    assert all(0 < small.bytes < large.bytes for small, large in found.values())
    assert found["ease"][1].bytes > 4 * 50_000**2 > 10 * found["als"][1].bytes
