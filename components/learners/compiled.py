"""What the learners' compiled loops share."""

from typing import Any, cast

import numpy as np
from numba import njit
from numpy.typing import DTypeLike, NDArray

from cvrflow.components.arrays import Function


def frozen(array: NDArray[Any], dtype: DTypeLike | None = None) -> NDArray[Any]:
    """A read-only view in C order. Numba would compile again for each other kind of array."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def loop(function: Function) -> Function:
    """A kernel that allocates nothing, and so can do without Numba's costly reference counts."""
    return _compiled(function, cache=True, nogil=True)


def step(function: Function) -> Function:
    """Part of a `loop` in the same file, and cached with it. Python cannot call it."""
    return _compiled(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)


def _compiled(function: Function, **options: Any) -> Function:
    options["_nrt"] = False
    return cast(Function, njit(error_model="numpy", **options)(function))
