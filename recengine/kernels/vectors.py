"""Arithmetic on rows of floats, for other kernels. A row's width is a multiple of `LANES`."""

from typing import Any

from numba import float32

from recengine.arrays import Array
from recengine.kernels.compiling import Pointer, inlined
from recengine.kernels.simd import LANES, address, advance, load, splat, store, total


@inlined
def row_of(matrix: Array, row: Any) -> Pointer:
    return advance(address(matrix), row * matrix.shape[1])


@inlined
def dot(left: Pointer, right: Pointer, width: int) -> float:
    products = splat(float32(0))
    for lane in range(0, width, LANES):
        products += load(left, lane) * load(right, lane)
    product: float = total(products)
    return product


@inlined
def blend(target: Pointer, kept: float, source: Pointer, added: float, width: int) -> None:
    """target = kept * target + added * source"""
    keep, add = splat(float32(kept)), splat(float32(added))
    for lane in range(0, width, LANES):
        store(target, lane, keep * load(target, lane) + add * load(source, lane))


@inlined
def clear(target: Pointer, width: int) -> None:
    for lane in range(0, width, LANES):
        store(target, lane, splat(float32(0)))
