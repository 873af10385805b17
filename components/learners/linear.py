"""A fitted logistic regression. Scoring it needs only NumPy."""

from dataclasses import dataclass

from cvrflow.components.arrays import Codes, Floats, Indices
from cvrflow.components.model.calibration import sigmoid
from cvrflow.components.model.state import Stored


@dataclass(frozen=True, eq=False)
class Linear(Stored):
    offsets: Indices  # where each category's levels start in `effects`
    effects: Floats
    centres: Floats  # of the numbers
    slopes: Floats
    intercept: float

    def margin(self, codes: Codes, numbers: Floats) -> Floats:
        """The log-odds of a sale."""
        margin: Floats = self.effects.take(codes + self.offsets).sum(axis=1) + self.intercept
        if len(self.slopes):
            margin += ((numbers - self.centres) * self.slopes).sum(axis=1)
        return margin

    def predict(self, codes: Codes, numbers: Floats) -> Floats:
        return sigmoid(self.margin(codes, numbers))
