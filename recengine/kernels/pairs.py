"""Folding a user's events into one number for each item."""

from numba import float32, float64, int8, int32, int64

from recengine.arrays import Array
from recengine.kernels.compiling import kernel, reads, writes


@kernel(
    *(reads(int64), reads(int32), reads(int8, layout="A"), reads(float32, layout="A")),
    *(reads(float32), int64, float32, float32),
    *(writes(int64), writes(int64), writes(int32), writes(float32), writes(int8)),
)
def fold_events(
    offsets: Array,
    items: Array,
    kinds: Array,
    values: Array,
    kind_weights: Array,
    rating_kind: int,
    threshold: float,
    top_rating: float,
    slots: Array,
    pair_offsets: Array,
    pair_items: Array,
    amounts: Array,
    rated: Array,
) -> None:
    """Sum the weighted events of each user and item. Pairs come in the order of their last events.

    Only a pair's latest rating counts. It is worth 1 at the threshold and 2 at the top of the scale;
    below the threshold it makes the whole pair's amount 0. `slots`, with a place for each item, and
    `rated`, with one for each event, are scratch space that need not be cleared.
    """
    end = pair_offsets[0] = 0
    for user in range(len(offsets) - 1):
        start = end
        for event in range(offsets[user + 1] - 1, offsets[user] - 1, -1):
            item = items[event]
            slot = slots[item]
            if not (start <= slot < end and pair_items[slot] == item):
                slot = slots[item] = end
                pair_items[slot], amounts[slot], rated[slot] = item, 0, 0
                end += 1
            amount = float64(values[event])
            if kinds[event] == rating_kind:
                if rated[slot]:
                    continue
                rated[slot] = 1 if values[event] >= threshold else -1
                amount = 1 + min(1, (amount - threshold) / max(top_rating - threshold, 1e-9))
            summed = min(amounts[slot] + kind_weights[kinds[event]] * amount, 1e30)
            amounts[slot] = 0 if rated[slot] < 0 else summed
        for step in range((end - start) // 2):
            left, right = start + step, end - 1 - step
            pair_items[left], pair_items[right] = pair_items[right], pair_items[left]
            amounts[left], amounts[right] = amounts[right], amounts[left]
        pair_offsets[user + 1] = end
