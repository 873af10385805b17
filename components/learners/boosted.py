"""XGBoost's trees as arrays, scored without the library."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cvrflow.components.arrays import Codes, Floats, frozen, loop
from cvrflow.components.model.calibration import sigmoid
from cvrflow.components.model.state import Stored

Singles = NDArray[np.float32]
Nodes = NDArray[np.uint32]
_BLOCK = 256  # rows that go down a tree together
_LARGEST = float(np.finfo(np.float32).max)


def singles(codes: Codes, numbers: Floats) -> Singles:
    """Codes, then numbers, in the single precision that XGBoost compares in."""
    values = np.empty((len(codes), codes.shape[1] + numbers.shape[1]), np.float32)
    values[:, : codes.shape[1]] = codes
    values[:, codes.shape[1] :] = np.minimum(np.maximum(numbers, -_LARGEST), _LARGEST)
    return values


@dataclass(frozen=True, eq=False)
class BoostedTrees(Stored):
    """Every node asks whether a value is within bounds, which a missing one never is. A leaf leads to itself."""

    roots: Nodes
    links: Nodes  # [nodes, 3]: the column, the node for values outside the bounds, and for those within
    bounds: Singles  # [nodes, 2], inclusive
    values: Singles  # of leaves
    depth: int
    base: float

    def margin(self, codes: Codes, numbers: Floats) -> Floats:
        """The log-odds of a sale, equal to the library's to the last bit."""
        return self._walk(codes, numbers, np.empty((0, 0), np.uint32)).astype(np.float64)

    def predict(self, codes: Codes, numbers: Floats) -> Floats:
        return sigmoid(self.margin(codes, numbers))

    def leaves(self, codes: Codes, numbers: Floats) -> Codes:
        """[rows, trees]: each row's leaves, numbered across all trees, so that each is below `len(values)`."""
        leaves = np.empty((len(codes), len(self.roots)), np.uint32)
        self._walk(codes, numbers, leaves)
        return leaves.view(np.int32)

    def _walk(self, codes: Codes, numbers: Floats, leaves: Nodes) -> Singles:
        margins = np.full(len(codes), self.base, np.float32)
        trees = frozen(self.roots), frozen(self.links), frozen(self.bounds), frozen(self.values)
        _descend(*trees, self.depth, singles(codes, numbers), np.empty(_BLOCK, np.uint32), margins, leaves)
        return margins


@loop
def _descend(
    roots: Nodes,
    links: Nodes,
    bounds: Singles,
    values: Singles,
    depth: int,
    rows: Singles,
    at: Nodes,
    margins: Singles,
    leaves: Nodes,
) -> None:
    """A block of rows takes each step together and without branching, so that the processor overlaps them."""
    for start in range(0, len(rows), len(at)):
        block, sums = rows[start : start + len(at)], margins[start : start + len(at)]
        for tree in range(len(roots)):
            for row in range(len(block)):
                at[row] = roots[tree]
            for _ in range(depth):
                for row in range(len(block)):
                    node = at[row]
                    value = block[row, links[node, 0]]
                    at[row] = links[node, 1 + ((bounds[node, 0] <= value) & (value <= bounds[node, 1]))]
            for row in range(len(block)):
                sums[row] += values[at[row]]
                if len(leaves):
                    leaves[start + row, tree] = at[row]
