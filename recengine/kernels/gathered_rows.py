"""Arithmetic on rows picked from a factor matrix by index.

Rows are taken four at a time: the other operand is then loaded once for four products, and four
independent sums keep the CPU's multiply-add units busy.
"""

from typing import TypeAlias

from numba import float32

from recengine.kernels.compiling import Pointer, inlined
from recengine.kernels.simd import LANES, advance, load, prefetch, splat, store, total

FourRows: TypeAlias = tuple[Pointer, Pointer, Pointer, Pointer]
FourFloats: TypeAlias = tuple[float, float, float, float]


@inlined
def four_rows(matrix: Pointer, width: int, indices: Pointer, first: int, last: int) -> FourRows:
    """The rows at `indices[first : first + 4]`; positions past `last` repeat that one."""
    return (
        advance(matrix, indices[min(first, last)] * width),
        advance(matrix, indices[min(first + 1, last)] * width),
        advance(matrix, indices[min(first + 2, last)] * width),
        advance(matrix, indices[min(first + 3, last)] * width),
    )


@inlined
def four_values(values: Pointer, scale: float, first: int, last: int) -> FourFloats:
    """`scale * values[first : first + 4]`; positions past `last` are zero."""
    zero = float32(0)
    return (
        scale * values[first],
        scale * values[first + 1] if first + 1 <= last else zero,
        scale * values[first + 2] if first + 2 <= last else zero,
        scale * values[first + 3] if first + 3 <= last else zero,
    )


@inlined
def prefetch_rows(rows: FourRows, width: int) -> None:
    for column in range(0, width, LANES):
        prefetch(rows[0], column)
        prefetch(rows[1], column)
        prefetch(rows[2], column)
        prefetch(rows[3], column)


@inlined
def dot_rows(rows: FourRows, width: int, vector: Pointer) -> FourFloats:
    sum0 = sum1 = sum2 = sum3 = splat(0)
    for column in range(0, width, LANES):
        part = load(vector, column)
        sum0 += part * load(rows[0], column)
        sum1 += part * load(rows[1], column)
        sum2 += part * load(rows[2], column)
        sum3 += part * load(rows[3], column)
    return total(sum0), total(sum1), total(sum2), total(sum3)


@inlined
def add_rows(rows: FourRows, width: int, scales: FourFloats, target: Pointer) -> None:
    for column in range(0, width, LANES):
        part = load(target, column)
        part += splat(scales[0]) * load(rows[0], column)
        part += splat(scales[1]) * load(rows[1], column)
        part += splat(scales[2]) * load(rows[2], column)
        part += splat(scales[3]) * load(rows[3], column)
        store(target, column, part)
