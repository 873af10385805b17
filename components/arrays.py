"""Array types, and the decorator for compiled loops."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Codes = NDArray[np.int32]
Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile with Numba, cached on disk. Kernels that call each other share a file, or the cache goes stale."""
    from numba import njit  # slow to import, and scoring a linear model needs none

    return cast(Function, njit(cache=True, nogil=True, error_model="numpy")(function))
