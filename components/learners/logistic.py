"""Logistic regression by Newton's method: exact steps on a narrow design, conjugate gradients on a wide one."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta, Struct
from numpy.random import Generator
from scipy.linalg import cho_factor, cho_solve
from threadpoolctl import ThreadpoolController

from cvrflow.components.arrays import Floats
from cvrflow.components.data.rows import Rows
from cvrflow.components.errors import CvrflowError
from cvrflow.components.learners.design import Design
from cvrflow.components.learners.linear import Linear
from cvrflow.components.model.calibration import sigmoid
from cvrflow.components.model.protocols import Order

_NARROW = 500  # coefficients, up to which factoring the Hessian is the quicker way
_NARROW_TOLERANCE, _WIDE_TOLERANCE = 1e-7, 1e-5  # a fit ends when a step promises less than this share of the loss
_BLAS = ThreadpoolController()


class Logistic(Struct, frozen=True, forbid_unknown_fields=True):
    l2: Annotated[float, Meta(ge=0, le=1e12)] = 4.0
    iterations: Annotated[int, Meta(ge=1)] = 200

    order: ClassVar[Order] = "any"
    takes_missing: ClassVar[bool] = False

    def fit(self, rows: Rows, rng: Generator) -> Linear:
        return fit_linear(rows, self.l2, self.iterations)


def fit_linear(rows: Rows, l2: float | Sequence[float] | Floats, iterations: int = 200) -> Linear:
    """Minimise the weighted log loss plus l2 / 2 times the squared coefficients, the intercept apart.

    `l2` is one value, or one per category and then per number. An iteration is an exact step or a conjugate
    gradient.
    """
    with _BLAS.limit(limits=1), np.errstate(all="ignore"):
        design = Design(rows)
        if not np.isfinite(design.scales).all() or not np.isfinite(design.centres).all():
            raise CvrflowError("Logistic regression met numbers that are too large or not finite. Rescale them.")
        coefficients = np.zeros(design.width)
        coefficients[-1] = np.log(rows.rate / (1 - rows.rate))
        coefficients = _Objective(design, rows, l2).minimise(coefficients, iterations)
    effects, slopes = coefficients[: design.levels], coefficients[design.levels : -1] / design.scales
    return Linear(design.offsets, effects, design.centres, slopes, float(coefficients[-1]))


class _Objective:
    def __init__(self, design: Design, rows: Rows, l2: float | Sequence[float] | Floats) -> None:
        self._design = design
        self._weight = np.ascontiguousarray(rows.weight)
        self._sales = rows.weight * rows.label
        widths = (*rows.sizes, *[1] * rows.numbers.shape[1])
        self._penalty = np.append(np.repeat(np.broadcast_to(l2, len(widths)), widths), 0.0)
        # Without a penalty the first level is the reference, as in R.
        reference = design.offsets[self._penalty[design.offsets] == 0]
        self._free = design.gram_diagonal(self._weight.copy()) > 0
        self._free[reference] = False

    def minimise(self, coefficients: Floats, iterations: int) -> Floats:
        narrow = self._design.width <= _NARROW
        tolerance = _NARROW_TOLERANCE if narrow else _WIDE_TOLERANCE
        coefficients = coefficients * self._free
        margin = self._design.times(coefficients)
        loss = self._loss(coefficients, margin)
        while iterations > 0:
            probability = sigmoid(margin)
            expected = self._weight * probability
            descent = (self._design.sums(self._sales - expected) - self._penalty * coefficients) * self._free
            curvature = expected * (1 - probability)
            step, spent = (
                (self._exact(descent, curvature), 1) if narrow else self._truncated(descent, curvature, iterations)
            )
            iterations -= spent
            promised, change = descent @ step, self._design.times(step)
            for length in 0.5 ** np.arange(40):
                trial = coefficients + length * step, margin + length * change
                if (lower := self._loss(*trial)) <= loss - 1e-4 * length * promised:
                    break
            else:
                break
            (coefficients, margin), loss = trial, lower
            if promised < tolerance * max(loss, 1.0):
                break
        return coefficients

    def _loss(self, coefficients: Floats, margin: Floats) -> float:
        softplus = np.maximum(margin, 0) + np.log(1 + np.exp(-np.abs(margin)))
        return float(self._weight @ softplus - self._sales @ margin + self._penalty @ np.square(coefficients) / 2)

    def _exact(self, descent: Floats, curvature: Floats) -> Floats:
        hessian = self._design.gram(curvature)[self._free][:, self._free]
        # The nudge keeps it invertible when one column determines another.
        np.fill_diagonal(hessian, hessian.diagonal() * (1 + 1e-9) + self._penalty[self._free] + 1e-9)
        step = np.zeros_like(descent)
        step[self._free] = cho_solve(cho_factor(hessian, check_finite=False), descent[self._free], check_finite=False)
        return step

    def _truncated(self, descent: Floats, curvature: Floats, most: int) -> tuple[Floats, int]:
        """A rough step by preconditioned conjugate gradients, and how many it took."""
        inverse = self._free / (self._design.gram_diagonal(curvature) + self._penalty + 1e-9)
        step, residual = np.zeros_like(descent), descent.copy()
        direction = inverse * residual
        error = first_error = residual @ direction
        spent = 1
        while error > 0.01 * first_error and spent <= most:
            product = self._design.sums(curvature * self._design.times(direction)) + self._penalty * direction
            length = error / (direction @ product)
            step += length * direction
            residual -= length * product
            previous, error = error, residual @ (inverse * residual)
            direction = inverse * residual + error / previous * direction
            spent += 1
        return step, spent
