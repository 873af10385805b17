"""A fitted network. Scoring it needs no PyTorch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from cvrflow.components.arrays import Codes, Floats, Indices
from cvrflow.components.learners.deep.fields import Fields
from cvrflow.components.learners.deep.network import Architecture, Array, Weights, log_odds
from cvrflow.components.model.calibration import sigmoid
from cvrflow.components.model.state import Stored

if TYPE_CHECKING:
    from cvrflow.components.learners.boosted import BoostedTrees

_BLOCK = 512  # rows at a time, so that the layers stay in the cache


class _NumPy:
    def take(self, table: Array, slots: Array) -> Array:
        return table.take(slots, axis=0)

    def columns(self, matrix: Array, columns: Indices) -> Array:
        return matrix.take(columns, axis=1)

    def join(self, matrices: Sequence[Array]) -> Array:
        return np.concatenate(matrices, axis=1)

    def hidden(self, inputs: Array, weight: Array, bias: Array) -> Array:
        outputs = inputs @ weight
        outputs += bias
        return np.maximum(outputs, 0, out=outputs)


def slots_of(fields: Fields, trees: "BoostedTrees | None", codes: Codes, numbers: Floats) -> Codes:
    slots = fields.slots(codes, numbers)
    return slots if trees is None else np.hstack([slots, trees.leaves(codes, numbers)])


@dataclass(frozen=True, eq=False)
class DeepPredictor(Stored):
    fields: Fields
    trees: "BoostedTrees | None"
    architecture: Architecture
    weights: Weights
    curve: Floats  # per epoch: seconds of fitting so far, training loss, validation loss

    @property
    def selected(self) -> Indices:
        """The columns that have embeddings, categories before numbers."""
        return self.fields.columns[: self.architecture.embedded]

    def predict(self, codes: Codes, numbers: Floats) -> Floats:
        return sigmoid(self.margin(codes, numbers))

    def margin(self, codes: Codes, numbers: Floats) -> Floats:
        """The log-odds of a sale."""
        slots, margin = slots_of(self.fields, self.trees, codes, numbers), np.empty(len(codes))
        for start in range(0, len(codes), _BLOCK):
            block = slice(start, start + _BLOCK)
            margin[block] = log_odds(self.architecture, self._doubles, slots[block], _NumPy())
        return margin

    @cached_property
    def _doubles(self) -> dict[str, Floats]:
        """In single precision, a row's score would depend visibly on the size of its batch."""
        return {name: array.astype(np.float64) for name, array in self.weights.items()}
