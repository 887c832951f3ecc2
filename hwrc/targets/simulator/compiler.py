"""The numba decorators of the kernels, and the target processor's vector width."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numba.extending
from numba.core.registry import cpu_target

from hwrc.jit import CachedFunction, compile_cached

HAS_AVX512 = "+avx512bw" in cpu_target.target_context.codegen().magic_tuple()[2]

LANES = 16 if HAS_AVX512 else 8
"""The number of int32 values in one SIMD vector."""

# Kernels allocate nothing, so reference counting, which is atomic and slow, is disabled.
_OPTIONS: Any = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_compile: Any = partial(numba.njit, **_OPTIONS)


def compile_kernel(function: Callable[..., Any]) -> CachedFunction:
    """Compile `function` on its first call from Python. It releases the GIL."""
    return compile_cached(nogil=True, **_OPTIONS)(function)


def compile_inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` inline into each kernel that calls it."""
    return _compile(function, forceinline=True, no_cpython_wrapper=True)


def compile_shared(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` once for all kernels. Python cannot call it."""
    return _compile(function, no_cpython_wrapper=True)


def define_intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Define an intrinsic whose LLVM IR `function` emits. Constant arguments are literal types."""
    return numba.extending.intrinsic(prefer_literal=True)(function)
