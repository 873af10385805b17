"""The config's [matrix] section: the axes of a study."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import Any

from msgspec import Struct

from cvrflow.components.errors import InputError
from cvrflow.components.model.recipe import Part, Recipe

MOST_RECIPES = 5000


class Axis(Struct, frozen=True, forbid_unknown_fields=True):
    """A part with fixed `params`, and one variation for each combination of the values in `grid`."""

    name: str
    params: dict[str, Any] = {}
    grid: dict[str, list[Any]] = {}


class Matrix(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    encoders: tuple[str | Axis, ...] = ()
    balancers: tuple[str | Axis, ...] = ()
    learners: tuple[str | Axis, ...] = ()
    lengths: tuple[int | str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.encoders or self.balancers or self.learners or self.lengths)

    def recipes(self, defaults: "Matrix") -> list[Recipe]:
        """Every combination. An axis that is left out takes the default's values.

        >>> matrix = Matrix(learners=(Axis("xgboost", grid={"rounds": [2, 50]}),))
        >>> [str(r) for r in matrix.recipes(Matrix(encoders=("top10",), balancers=("none",), lengths=("7d",)))]
        ['top10 / none / xgboost(rounds=2) / 7d', 'top10 / none / xgboost(rounds=50) / 7d']
        """
        axes = [
            [
                Axis(entry) if isinstance(entry, str) else entry
                for entry in getattr(self, name) or getattr(defaults, name)
            ]
            for name in ("encoders", "balancers", "learners")
        ]
        lengths = self.lengths or defaults.lengths
        size = len(lengths) * prod(sum(prod(map(len, entry.grid.values())) for entry in axis) for axis in axes)
        if not 0 < size <= MOST_RECIPES:
            raise InputError(f"The [matrix] makes {size:,} recipes; it must make from 1 to {MOST_RECIPES:,}.")
        encoders, balancers, learners = ([part for entry in axis for part in _parts(entry)] for axis in axes)
        return list(dict.fromkeys(Recipe.of(*parts) for parts in product(encoders, balancers, learners, lengths)))


def _parts(entry: Axis) -> Iterator[Part]:
    for values in product(*entry.grid.values()):
        yield Part(entry.name, entry.params | dict(zip(entry.grid, values, strict=True)))
