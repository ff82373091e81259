"""Stochastic gradient descent for factorization machines, with Adagrad's rate for each feature.

A side is a tuple of its features as sparse rows (offsets, columns, amounts), each feature's vector
and bias, and each feature's state: the penalties of one step on its vector and on its bias, then
their sums of squared gradients.
"""

from typing import Any

import numpy as np
from numba import float32, int32, int64, types

from recengine.arrays import Array
from recengine.kernels.compiling import Pointer, inlined, kernel, reads, writes
from recengine.kernels.simd import LANES, address, advance, load, splat, store, total
from recengine.kernels.vectors import blend, clear, dot, row_of

_ROWS = writes(int64), writes(int32), writes(float32)
_SIDE = types.Tuple((*_ROWS, writes(float32, 2), writes(float32), writes(float32, 2)))


@inlined
def _pointers(side: Any) -> Any:
    """Unlike arrays, these are passed on without counting references."""
    offsets, columns, amounts, vectors, biases, states = side
    rows = address(offsets), address(columns), address(amounts)
    return *rows, address(vectors), address(biases), address(states)


@inlined
def _embed(side: Any, row: int, summed: Pointer, width: int) -> float:
    """Write the row's summed vector, and return its linear and pairwise terms."""
    offsets, columns, amounts, vectors, biases, _ = side
    clear(summed, width)
    linear, pairs = float32(0), splat(float32(0))
    for n in range(offsets[row], offsets[row + 1]):
        linear += amounts[n] * biases[columns[n]]
        for lane in range(0, width, LANES):
            added = splat(amounts[n]) * load(vectors, columns[n] * width + lane)
            pairs += added * load(summed, lane)
            store(summed, lane, load(summed, lane) + added)
    terms: float = linear + total(pairs)
    return terms


@inlined
def _step(
    side: Any, row: int, summed: Pointer, other: Pointer, error: float, rate: float, width: int
) -> None:
    """Raise the score by `error`, for a row whose vector is `summed` and meets `other`."""
    offsets, columns, amounts, vectors, biases, states = side
    for n in range(offsets[row], offsets[row + 1]):
        feature, x = columns[n], amounts[n]
        start, state = feature * width, feature * 4
        pull, own = splat(error * x), splat(error * x * x + states[state])
        squares = splat(float32(0))
        for lane in range(0, width, LANES):
            old = load(vectors, start + lane)
            slope = pull * (load(summed, lane) + load(other, lane)) - own * old
            squares += slope * slope
        states[state + 2] += total(squares)  # first, so that no step is longer than the rate
        step = rate / np.sqrt(states[state + 2])
        vector, along = advance(vectors, start), step * error * x
        blend(vector, 1 - along * x - step * states[state], summed, along, width)
        blend(vector, 1, other, along, width)
        slope_of_bias = error * x - states[state + 1] * biases[feature]
        states[state + 3] += slope_of_bias * slope_of_bias
        biases[feature] += rate * slope_of_bias / np.sqrt(states[state + 3])


@kernel(reads(int32), reads(int32), reads(float32), float32, _SIDE, _SIDE)
def fit_ratings(
    users: Array, items: Array, targets: Array, rate: float, user_side: Any, item_side: Any
) -> None:
    width = item_side[3].shape[1]
    of_users, of_items = _pointers(user_side), _pointers(item_side)
    scratch = np.empty((2, width), np.float32)
    for n in range(len(users)):
        user, item = row_of(scratch, 0), row_of(scratch, 1)
        alone = _embed(of_users, users[n], user, width) + _embed(of_items, items[n], item, width)
        error = targets[n] - alone - dot(user, item, width)
        _step(of_users, users[n], user, item, error, rate, width)
        _step(of_items, items[n], item, user, error, rate, width)


@inlined
def _step_evenly(side: Any, feature: int, slope: Pointer, rate: float, width: int) -> None:
    vectors, states = side[3], side[5]
    start, state = feature * width, feature * 4
    squares = splat(float32(0))
    for lane in range(0, width, LANES):
        penalised = load(slope, lane) - splat(states[state]) * load(vectors, start + lane)
        squares += penalised * penalised
        store(slope, lane, penalised)
    states[state + 2] += total(squares)
    step = splat(rate / np.sqrt(states[state + 2]))
    for lane in range(0, width, LANES):
        store(vectors, start + lane, load(vectors, start + lane) + step * load(slope, lane))


@kernel(reads(int32), reads(int32, 2), float32, _SIDE, _SIDE, writes(int32))
def fit_likes(
    users: Array, negatives: Array, rate: float, user_side: Any, item_side: Any, liker: Array
) -> None:
    """Rank each like of these users above its row of `negatives`, under a softmax.

    A user's first features, one for each item, are their likes, with strengths as amounts. The like
    that is being predicted is left out, and the rest scaled to length one. The users' side takes one
    step a user. `liker`, with a place for each item, is scratch space that holds no user at first.
    """
    offsets, columns, amounts, vectors = user_side[:4]
    width, item_count, count = vectors.shape[1], len(liker), negatives.shape[1] + 1
    of_users, of_items = _pointers(user_side), _pointers(item_side)
    scratch, sums = np.empty((6, width), np.float32), np.empty((count, width), np.float32)
    candidates, scores = np.empty(count, np.int32), np.empty(count, np.float32)
    slopes = np.empty((np.max(offsets[users + 1] - offsets[users]), width), np.float32)
    drawn = 0
    for user in users:
        likes, traits, query = row_of(scratch, 0), row_of(scratch, 1), row_of(scratch, 2)
        for_likes, for_traits, slope = row_of(scratch, 3), row_of(scratch, 4), row_of(scratch, 5)
        scratch[:] = 0
        start, stop, squares = offsets[user], offsets[user + 1], 0.0
        for n in range(start, stop):
            is_like = columns[n] < item_count
            blend(likes if is_like else traits, 1, row_of(vectors, columns[n]), amounts[n], width)
            if is_like:
                liker[columns[n]] = user
                squares += amounts[n] ** 2

        for n in range(start, stop):
            if columns[n] >= item_count:
                continue
            rest = squares - amounts[n] ** 2
            scale = 1 / np.sqrt(rest) if rest > 1e-6 * squares else 0
            clear(query, width)
            blend(query, 1, likes, scale, width)
            blend(query, 1, row_of(vectors, columns[n]), -scale * amounts[n], width)
            blend(query, 1, traits, 1, width)

            candidates[0], used = columns[n], 1
            for place in range(count - 1):
                candidates[used] = negatives[drawn, place]
                used += liker[negatives[drawn, place]] != user
            drawn += 1
            best, mass = float32(-np.inf), float32(0)
            for place in range(used):
                summed = row_of(sums, place)
                alone = _embed(of_items, candidates[place], summed, width)
                scores[place] = alone + dot(query, summed, width)
                best = max(best, scores[place])
            for place in range(used):
                scores[place] = np.exp(scores[place] - best)
                mass += scores[place]
            clear(slope, width)
            for place in range(used):
                summed, error = row_of(sums, place), float32(place == 0) - scores[place] / mass
                blend(slope, 1, summed, error, width)
                _step(of_items, candidates[place], summed, query, error, rate, width)
            blend(for_traits, 1, slope, 1, width)
            blend(for_likes, 1, slope, scale, width)
            clear(row_of(slopes, n - start), width)
            blend(row_of(slopes, n - start), 1, slope, scale, width)

        for n in range(start, stop):
            own = row_of(slopes, n - start)
            if columns[n] < item_count:
                blend(own, -amounts[n], for_likes, amounts[n], width)
            else:
                clear(own, width)
                blend(own, 1, for_traits, amounts[n], width)
            _step_evenly(of_users, columns[n], own, rate, width)
