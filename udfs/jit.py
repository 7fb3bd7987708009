"""The two ways in which kernels are compiled."""

from numba import njit

# Called from Python. The machine code is kept on disk, so it is compiled once per installation.
kernel = njit(cache=True, error_model="numpy", no_cfunc_wrapper=True)

# Called from kernels, and allocates nothing: without reference counting, passing it arrays costs nothing.
inlined = njit(forceinline=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)
