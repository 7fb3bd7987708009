"""The two ways in which kernels are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_INLINED: dict[str, Any] = _OPTIONS | {"forceinline": True, "_nrt": False}

# Called from kernels, and allocates nothing: without reference counting, passing it arrays costs nothing.
inlined: Callable[[Callable[..., Any]], Any] = njit(**_INLINED)


def kernel(function: Callable[..., Any]) -> Any:
    """Called from Python. The machine code is kept on disk, so it is compiled once per installation."""
    compiled: Any = njit(cache=True, nogil=True, **_OPTIONS)(function)
    # Travel to Spark workers by name. numba would send the source, and each worker would compile it again.
    compiled.__reduce_ex__ = lambda protocol: function.__qualname__
    return compiled
