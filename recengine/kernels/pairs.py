"""Folding a user's events into one number for each item."""

from numba import float32, float64, int8, int32, int64, uint64

from recengine.arrays import Array
from recengine.kernels.compiling import kernel, reads, writes
from recengine.kernels.simd import address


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
    # Unsigned indices spare numba its check for negative ones, and pointers never have it.
    slot_of, item_at, amount_at = address(slots), address(pair_items), address(amounts)
    rated_at, weight_of = address(rated), address(kind_weights)
    end = pair_offsets[0] = 0
    for user in range(len(offsets) - 1):
        start = end
        for position in range(offsets[user + 1] - 1, offsets[user] - 1, -1):
            event = uint64(position)
            item, kind, amount = items[event], kinds[event], float64(values[event])
            slot = slot_of[item]
            if start <= slot < end and item_at[slot] == item:
                so_far, verdict = amount_at[slot], rated_at[slot]
            else:
                slot = slot_of[item] = end
                item_at[slot], so_far, verdict = item, float32(0), int8(0)
                end += 1
            if kind == rating_kind:
                if verdict:
                    continue
                verdict = int8(1 if amount >= threshold else -1)
                amount = 1 + min(1, (amount - threshold) / max(top_rating - threshold, 1e-9))
            rated_at[slot] = verdict
            amount_at[slot] = 0 if verdict < 0 else min(so_far + weight_of[kind] * amount, 1e30)
        for step in range((end - start) // 2):
            left, right = start + step, end - 1 - step
            item_at[left], item_at[right] = item_at[right], item_at[left]
            amount_at[left], amount_at[right] = amount_at[right], amount_at[left]
        pair_offsets[user + 1] = end
