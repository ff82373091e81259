"""Fitting two sides' vectors and biases to ratings, by gradients, by rows or by coordinates."""

import numpy as np
from numba import boolean, float32, float64, int32, int64

from recengine.arrays import Array
from recengine.kernels.compiling import kernel, reads, writes
from recengine.kernels.simd import LANES, address, load, splat, store
from recengine.kernels.vectors import blend, clear, dot, row_of

_CELLS = reads(int32), reads(int32)
_SETTLED = 1e-12


@kernel(*_CELLS, *(reads(float32, 2), reads(float32)) * 2, writes(float32))
def subtract_predictions(
    users: Array,
    items: Array,
    user_vectors: Array,
    user_biases: Array,
    item_vectors: Array,
    item_biases: Array,
    errors: Array,
) -> None:
    width = user_vectors.shape[1]
    for n in range(len(users)):
        user, item = users[n], items[n]
        product = dot(row_of(user_vectors, user), row_of(item_vectors, item), width)
        errors[n] -= product + user_biases[user] + item_biases[item]


@kernel(
    *(*_CELLS, reads(float32), float32),
    *(writes(float32, 2), writes(float32), reads(float32), reads(float32)) * 2,
)
def descend(
    users: Array,
    items: Array,
    targets: Array,
    rate: float,
    user_vectors: Array,
    user_biases: Array,
    user_kept: Array,
    user_bias_kept: Array,
    item_vectors: Array,
    item_biases: Array,
    item_kept: Array,
    item_bias_kept: Array,
) -> None:
    """One pass of stochastic gradient descent. The penalty leaves the share `kept` of a row."""
    width = user_vectors.shape[1]
    for n in range(len(users)):
        user, item = users[n], items[n]
        left, right = row_of(user_vectors, user), row_of(item_vectors, item)
        step = rate * (targets[n] - user_biases[user] - item_biases[item] - dot(left, right, width))
        user_biases[user] = user_bias_kept[user] * user_biases[user] + step
        item_biases[item] = item_bias_kept[item] * item_biases[item] + step
        steps, keep_left, keep_right = splat(step), splat(user_kept[user]), splat(item_kept[item])
        for lane in range(0, width, LANES):
            old_left, old_right = load(left, lane), load(right, lane)
            store(left, lane, keep_left * old_left + steps * old_right)
            store(right, lane, keep_right * old_right + steps * old_left)


@kernel(
    *(writes(float32, 2), reads(float32, 2), reads(int64), reads(int32), reads(float32)),
    *(reads(float32), reads(float32), float32, int64, int64, int64, int64),
)
def solve_rows(
    solutions: Array,
    design: Array,
    offsets: Array,
    columns: Array,
    targets: Array,
    column_biases: Array,
    penalties: Array,
    bias_penalty: float,
    bias_place: int,
    steps: int,
    start: int,
    stop: int,
) -> None:
    """Move each row towards its ridge regression on `design`, by conjugate gradients."""
    width = solutions.shape[1]
    scratch = np.empty((3, width), np.float32)
    residual, direction, image = row_of(scratch, 0), row_of(scratch, 1), row_of(scratch, 2)
    for row in range(start, stop):
        solution = row_of(solutions, row)
        clear(residual, width)
        blend(residual, 1, solution, -penalties[row], width)
        residual[bias_place] = -bias_penalty * solution[bias_place]
        for n in range(offsets[row], offsets[row + 1]):
            other = row_of(design, columns[n])
            error = targets[n] - column_biases[columns[n]] - dot(other, solution, width)
            blend(residual, 1, other, error, width)
        clear(direction, width)
        previous = 1.0
        for _ in range(steps):
            size = dot(residual, residual, width)
            if size < _SETTLED:
                break
            blend(direction, size / previous, residual, 1, width)
            clear(image, width)
            blend(image, 1, direction, penalties[row], width)
            image[bias_place] = bias_penalty * direction[bias_place]
            for n in range(offsets[row], offsets[row + 1]):
                other = row_of(design, columns[n])
                blend(image, 1, other, dot(other, direction, width), width)
            length = size / dot(direction, image, width)
            blend(solution, 1, direction, length, width)
            blend(residual, 1, image, -length, width)
            previous = size


@kernel(*_CELLS, writes(float32), *(reads(float32),) * 2, reads(float32, 2), writes(float32, 2))
def settle_and_sum(
    owners: Array,
    others: Array,
    errors: Array,
    owner_values: Array,
    other_values: Array,
    moves: Array,
    sums: Array,
) -> None:
    """Apply the other side's `moves` to the errors, and sum what this side's next ones depend on.

    A move is a change of offset, and a change of the value that `owner_values` multiplies. With e
    an error and t the other side's value, an owner's sums are of e, e t, t and t^2.
    """
    for n in range(len(errors)):
        owner, other = np.uint32(owners[n]), np.uint32(others[n])
        move, row = row_of(moves, other), row_of(sums, owner)
        error = address(errors)[n] - move[0] - move[1] * owner_values[owner]
        value = other_values[other]
        address(errors)[n] = error
        row[0] += error
        row[1] += error * value
        row[2] += value
        row[3] += value * value


@kernel(
    *(reads(int64), reads(int32), reads(float32), reads(float32), writes(float32, 2), boolean),
    *(reads(float64), reads(float64), writes(float32), writes(float32), writes(float32, 2)),
)
def move_weights(
    offsets: Array,
    holders: Array,
    amounts: Array,
    counts: Array,
    sums: Array,
    interacts: bool,
    penalties: Array,
    noise: Array,
    weights: Array,
    totals: Array,
    moves: Array,
) -> None:
    """Set each feature's weight in turn to its best value, or with `noise` to a draw around it.

    Working on each holder's `sums` instead of its ratings makes a property cost a step for each
    user or item that has it (Rendle 2013). `totals` are the holders' weighted sums of `weights`;
    where the weights are one factor, a feature also `interacts` with its holder's others.
    """
    for feature in range(len(weights)):
        weight = weights[feature]
        slope, curvature = -penalties[feature] * weight, penalties[feature]
        for n in range(offsets[feature], offsets[feature + 1]):
            holder, x = holders[n], amounts[n]
            rest = totals[holder] - weight * x if interacts else 0
            own = sums[holder]
            slope += x * (rest * own[0] + own[1])
            curvature += x * x * (rest * (rest * counts[holder] + 2 * own[2]) + own[3])
        change = slope / curvature + noise[feature] / np.sqrt(curvature)
        weights[feature] += change
        for n in range(offsets[feature], offsets[feature + 1]):
            holder, x = holders[n], amounts[n]
            rest = totals[holder] - weight * x if interacts else 0
            own, shift = sums[holder], change * x
            own[0] -= shift * (rest * counts[holder] + own[2])
            own[1] -= shift * (rest * own[2] + own[3])
            totals[holder] += shift
            moves[holder, 0] += shift * rest
            moves[holder, 1] += shift
