"""What the learners' compiled loops share."""

from typing import Any, cast

import numpy as np
from numba import njit
from numpy.typing import DTypeLike, NDArray

from cvrflow.components.arrays import Function


def frozen(array: NDArray[Any], dtype: DTypeLike = None) -> NDArray[Any]:
    """A read-only view in C order. Numba would compile again for each other kind of array."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def loop(function: Function) -> Function:
    """A kernel that allocates nothing, and so can do without Numba's costly reference counts."""
    return cast(Function, njit(cache=True, nogil=True, error_model="numpy", _nrt=False)(function))


def step(function: Function) -> Function:
    """Part of a `loop` in the same file, and cached with it. Python cannot call it."""
    options: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return cast(Function, njit(error_model="numpy", **options)(function))
