"""How kernels are compiled, and the array types of their signatures."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

from numba import njit, types

Function = TypeVar("Function", bound=Callable[..., Any])
Pointer: TypeAlias = Any

# Reordered sums are allowed; infinities and NaN keep their meaning.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}


def reads(dtype: Any, dimensions: int = 1, layout: str = "C") -> Any:
    """An input array. Writable and memory-mapped arrays both fit, so a kernel compiles once."""
    return types.Array(dtype, dimensions, layout, readonly=True)


def writes(dtype: Any, dimensions: int = 1) -> Any:
    return types.Array(dtype, dimensions, "C")


def kernel(*arguments: Any) -> Callable[[Function], Function]:
    """Compile for these argument types on import, or load the result of an earlier compilation."""
    compile_for_types = njit([arguments], nogil=True, cache=True, no_cfunc_wrapper=True, **_OPTIONS)
    return cast("Callable[[Function], Function]", compile_for_types)


def inlined(function: Function) -> Function:
    """A part of a kernel, which only compiled code can call."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast("Function", njit(**options, **_OPTIONS)(function))
