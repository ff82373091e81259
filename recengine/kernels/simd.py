"""Explicit float32 vectors for numba kernels.

LLVM maps a vector of `LANES` floats onto whatever the CPU has (one AVX-512 register, two AVX2, four
NEON). Loops over whole vectors need no remainder handling, so one compiled kernel is fast for every
row width that is a multiple of `LANES`.
"""

# numba has no type annotations for its extension interface.
# mypy: allow-subclassing-any, allow-untyped-decorators

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16

_FLOAT = ir.FloatType()
_INT32 = ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, LANES)
_BYTES = ir.VectorType(ir.IntType(8), LANES)
_FAST = ("contract", "reassoc", "nsz")


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


_vector = _VectorType()
_pointer = types.CPointer(types.float32)


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _vector_at(builder: Any, pointer: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [offset]), _VECTOR.as_pointer())


def _call(builder: Any, name: str, returns: Any, arguments: list[Any], **options: Any) -> Any:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, arguments, **options)


@intrinsic
def address(_typing: Any, array: Any) -> Any:
    """A pointer to an array's first element: unlike a view, it costs no reference counting."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return types.CPointer(array.dtype)(array), generate


@intrinsic
def advance(_typing: Any, pointer: Any, offset: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.gep(arguments[0], [arguments[1]])

    return pointer(pointer, types.intp), generate


@intrinsic
def load(_typing: Any, pointer: Any, offset: Any) -> Any:
    """From floats, or from int8, which it widens."""
    is_bytes = pointer.dtype == types.int8

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        if not is_bytes:
            return builder.load(_vector_at(builder, *arguments), align=4, typ=_VECTOR)
        place = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), _BYTES.as_pointer())
        return builder.sitofp(builder.load(place, align=1, typ=_BYTES), _VECTOR)

    return _vector(pointer if is_bytes else _pointer, types.intp), generate


@intrinsic
def store(_typing: Any, pointer: Any, offset: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _vector_at(builder, *arguments[:2]), align=4)
        return context.get_dummy_value()

    return types.void(_pointer, types.intp, _vector), generate


@intrinsic
def prefetch(_typing: Any, pointer: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        target = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), cgutils.voidptr_t)
        for_reading, keep_in_all_caches, as_data = _INT32(0), _INT32(3), _INT32(1)
        hints = [target, for_reading, keep_in_all_caches, as_data]
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), hints)
        return context.get_dummy_value()

    return types.void(_pointer, types.intp), generate


@intrinsic
def splat(_typing: Any, scalar: Any) -> Any:
    """A vector with the scalar in every lane."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), arguments[0], _INT32(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INT32, LANES)([0] * LANES))

    return _vector(types.float32), generate


@intrinsic
def total(_typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{LANES}f32"
        return _call(builder, name, _FLOAT, [_FLOAT(0), arguments[0]], fastmath=_FAST)

    return types.float32(_vector), generate


@intrinsic
def highest(_typing: Any, vector: Any) -> Any:
    """The largest lane, ignoring NaN."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return _call(builder, f"llvm.vector.reduce.fmax.v{LANES}f32", _FLOAT, [arguments[0]])

    return types.float32(_vector), generate


def _define_operator(python_operator: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_typing: Any, left: Any, right: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=_FAST)

        return _vector(_vector, _vector), generate

    @overload(python_operator)
    def for_vectors(left, right):  # type: ignore[no-untyped-def]  # numba compares the signatures
        if left == right == _vector:
            return lambda left, right: apply(left, right)  # noqa: PLW0108  # must be Python
        return None


_define_operator(operator.add, "fadd")
_define_operator(operator.iadd, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
