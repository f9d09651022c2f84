"""Compilation with numba, and arrays laid out for it."""

import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from math import prod
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import scipy.linalg  # noqa: F401  loads the BLAS that `one_thread` limits
from threadpoolctl import ThreadpoolController

Function = TypeVar("Function", bound=Callable[..., Any])

# Not "nnan" or "ninf": a diverged iterate must still be recognised.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
_OPTIONS = {"error_model": "numpy", "fastmath": _FAST_MATH, "no_cfunc_wrapper": True}
_CACHE_LINE = 64
_COMPILED_SOURCES = (
    "kernels/*.py",
    "linalg/cholesky.py",
    "linalg/pattern.py",
    "equations.py",
    "iteration.py",
)


def compiled(function: Function) -> Function:
    """Compile `function` on its first call, and keep the result on disk."""
    # numba notices a change only in the function's own file, and not in those of its callees.
    function.__qualname__ += f"_{_sources_digest()}"
    return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile `function` into the compiled functions that call it; Python cannot call it."""
    jit = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
    return cast(Function, jit(function))


def aligned(shape: tuple[int, ...], dtype: type[np.generic] = np.float64) -> np.ndarray:
    """Return zeros that start on a cache line, so that no register straddles two."""
    room = np.zeros(prod(shape) + _CACHE_LINE, dtype)
    start = -room.ctypes.data % _CACHE_LINE // room.itemsize
    return room[start : start + prod(shape)].reshape(shape)


def one_thread() -> AbstractContextManager[object]:
    """Keep BLAS on one thread, so that rounding does not depend on the number of cores."""
    return cast(AbstractContextManager[object], _thread_pools().limit(limits=1, user_api="blas"))


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


@cache
def _sources_digest() -> str:
    fem = Path(__file__).parents[1]
    files = sorted(file for pattern in _COMPILED_SOURCES for file in fem.glob(pattern))
    sources = b"".join(file.read_bytes() for file in files)
    return hashlib.sha256(sources).hexdigest()[:8]
