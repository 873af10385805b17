"""Array types, and the decorators for compiled loops."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

Bools = NDArray[np.bool_]
Codes = NDArray[np.int32]
Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

Function = TypeVar("Function", bound=Callable[..., Any])


def frozen(array: NDArray[Any], dtype: DTypeLike | None = None) -> NDArray[Any]:
    """A read-only view in C order, for a kernel's input. Numba would compile again for each other kind of array."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def kernel(function: Function) -> Function:
    """Compile with Numba, cached on disk. Kernels that call each other share a file, or the cache goes stale."""
    return _compiled(function, cache=True, nogil=True)


def loop(function: Function) -> Function:
    """A kernel that allocates nothing. Without Numba's reference counts it compiles and runs faster."""
    return _compiled(function, cache=True, nogil=True, _nrt=False)


def step(function: Function) -> Function:
    """Part of a `loop` in the same file, and cached with it. Python cannot call it."""
    return _compiled(function, no_cpython_wrapper=True, forceinline=True, _nrt=False)


def _compiled(function: Function, **options: Any) -> Function:
    from numba import njit  # slow to import, and scoring a linear model needs none

    options["no_cfunc_wrapper"] = True
    return cast(Function, njit(error_model="numpy", **options)(function))
