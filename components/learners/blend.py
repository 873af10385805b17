"""`blend`: the weighted mean, in log-odds, of members that err in different ways."""

from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta, Struct
from numpy.random import Generator

from cvrflow.components.arrays import Codes, Floats
from cvrflow.components.balancers.draws import unit_weights
from cvrflow.components.data.rows import Rows
from cvrflow.components.encoders.raw import level_numbers
from cvrflow.components.learners.members.member import Member, Trend
from cvrflow.components.model.calibration import sigmoid
from cvrflow.components.model.protocols import Order
from cvrflow.components.model.state import Stored

Share = Annotated[float, Meta(ge=0, le=1)]

_HALFWAY = 0.1  # the extrapolated log-odds at which the trend's member has half of the say


@dataclass(frozen=True, eq=False)
class Blended(Stored):
    members: tuple[Member, ...]
    shares: tuple[float, ...]
    sign: int
    shift: float
    trend: Trend | None  # of the last member

    def predict(self, codes: Codes, numbers: Floats) -> Floats:
        within = self.trend.within(numbers) if self.trend else numbers
        margins = [member.margin(codes, within) for member in self.members]
        margin = np.zeros(len(codes))
        for own, share in zip(margins, self.shares, strict=True):
            margin += share * own
        if self.trend:
            # Where a number that matters has left its range, the other members have no rows like this one.
            beyond = self.trend.effect(numbers - within)
            margin += beyond + (margins[-1] - margin) * np.abs(beyond) / (np.abs(beyond) + _HALFWAY)
        return sigmoid(self.sign * margin + self.shift)


class Blend(Struct, frozen=True, forbid_unknown_fields=True):
    """Use it with the encoder `onehot`, which keeps every level. A member whose weight is 0 is not fitted."""

    levels: Share = 0.6
    trees: Share = 0.4
    ridge: Share = 0.3  # takes part only where there are numbers
    pairs: Annotated[int, Meta(ge=0)] = 16
    rounds: Annotated[int, Meta(ge=1)] = 100

    order: ClassVar[Order] = "time"
    takes_missing: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if not self.levels + self.trees:
            raise ValueError("levels or trees must be above 0")

    def fit(self, rows: Rows, rng: Generator) -> Blended:
        # Scoring imports this module too, and needs none of these.
        from cvrflow.components.learners.members.levels import fit_levels
        from cvrflow.components.learners.members.ridge import fit_ridge
        from cvrflow.components.learners.members.trees import fit_boosted

        # Evidence is the number of rows, whatever they stand for. A class's weight only moves the intercept.
        unit = replace(rows, weight=unit_weights(rows))
        shift = float(np.log(rows.rate / (1 - rows.rate) * (1 - unit.rate) / unit.rate))
        # The members learn best about the rarer class. If sales are the commoner, their log-odds count negatively.
        sign = -1 if unit.rate > 0.5 else 1
        unit = replace(unit, label=unit.label if sign > 0 else ~unit.label)
        # Two values and "new" have no order to learn from.
        spelled = {column: values for column, values in level_numbers(rows).items() if len(values) > 3}
        featureless = not rows.sizes and not rows.numbers.size  # XGBoost refuses that
        fitted, trend = [], None
        if self.levels or featureless:
            fitted.append((fit_levels(unit, spelled, self.pairs), self.levels or 1.0))
        if self.trees and not featureless:
            fitted.append((fit_boosted(unit, spelled, self.rounds, rng), self.trees))
        if self.ridge and rows.numbers.shape[1]:
            ridge, trend = fit_ridge(unit)
            fitted.append((ridge, self.ridge))
        members, weights = zip(*fitted, strict=True)
        return Blended(members, tuple(weight / sum(weights) for weight in weights), sign, shift, trend)
