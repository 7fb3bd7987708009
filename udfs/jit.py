"""The two ways in which kernels are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit

# Called from kernels, and allocates nothing: without reference counting, passing it arrays costs nothing.
inlined = njit(forceinline=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)


def kernel(function: Callable[..., Any]) -> Any:
    """Called from Python. The machine code is kept on disk, so it is compiled once per installation."""
    compiled = njit(cache=True, error_model="numpy", no_cfunc_wrapper=True, nogil=True)(function)
    # Travel to Spark workers by name. numba would send the source, and each worker would compile it again.
    compiled.__reduce_ex__ = lambda protocol: function.__qualname__
    return compiled
