"""A dataset's champions as one scorer: each click goes to the model of its traffic type."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvrflow.components.arrays import Floats, Indices
from cvrflow.components.data.columns import CellError, coded
from cvrflow.components.data.names import find_column, listed
from cvrflow.components.data.schema import Schema
from cvrflow.components.data.values import level
from cvrflow.components.errors import InputError
from cvrflow.components.model.model import Constant, Model
from cvrflow.components.model.recipe import Recipe
from cvrflow.components.model.vocabulary import Vocabulary
from cvrflow.components.scoring.inputs import Record, Table, column_of, compact, values_of
from cvrflow.components.scoring.scorer import ModelScorer

BASE_RATE = 0  # the version of a traffic type that has no champion


@dataclass(frozen=True, eq=False)
class Route:
    model: str  # the registered name
    version: int
    scorer: ModelScorer

    @classmethod
    def of_rate(cls, model: str, rate: float) -> "Route":
        constant = Model(Recipe.of("raw", "none", "base rate"), Schema(), Vocabulary(()), (), Constant(rate), 1.0)
        return cls(model, BASE_RATE, ModelScorer(constant))


@dataclass(frozen=True, eq=False)
class Router:
    """Never changes, so whoever holds one answers from one whole version per traffic type."""

    column: str | None  # without one, there is a single route
    routes: Mapping[str, Route]  # by traffic type

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """Every column that may be read."""
        read = (name for route in self.routes.values() for name in route.scorer.reads)
        return tuple(dict.fromkeys([*filter(None, [self.column]), *read]))

    def record(self, record: Record) -> tuple[float, Route]:
        records = [record]
        try:
            route = self._routes(records, {})[0] if self.column else self._only
            return float(route.scorer.records(records)[0]), route
        except CellError as error:
            raise InputError(error.problem[0].upper() + error.problem[1:]) from None

    def records(self, records: Sequence[Record]) -> tuple[Floats, list[Route]]:
        """Each record's probability, and where it came from."""
        routes = self._routes(records, {}) if self.column else [self._only] * len(records)
        probability = np.empty(len(records))
        for route in dict.fromkeys(routes):
            rows = [row for row, own in enumerate(routes) if own is route]
            try:
                probability[rows] = route.scorer.records([records[row] for row in rows])
            except CellError as error:
                raise CellError(rows[error.row], error.problem) from None
        return probability, routes

    def candidates(self, candidates: Sequence[Record], shared: Record) -> tuple[Floats, Route]:
        """Probabilities for one click's candidates, which must share a traffic type."""
        route, *others = self._routes(candidates or [shared], shared) if self.column else [self._only]
        for row, other in enumerate(others, start=1):
            if other is not route:
                raise CellError(row, f'the candidates differ in "{self.column}". Give it once, in the context.')
        return route.scorer.records(candidates, shared), route

    def table(self, table: Table) -> tuple[Floats, Indices]:
        """Each row's probability and model version."""
        if not self.column:
            return self._only.scorer.table(table), np.full(table.num_rows, self._only.version)
        probability, version = np.empty(table.num_rows), np.empty(table.num_rows, np.int64)
        names, traffic = coded(compact(column_of(table, self.column)))
        used = table.select(self.offered(table.column_names))
        for code, name in enumerate(names.to_pylist()):
            rows = np.flatnonzero(traffic == code)
            route = self._known(name, int(rows[0]))
            try:
                probability[rows] = route.scorer.table(used if len(rows) == table.num_rows else used.take(rows))
            except CellError as error:
                raise CellError(int(rows[error.row]), error.problem) from None
            version[rows] = route.version
        return probability, version

    def offered(self, names: Sequence[str]) -> list[int]:
        """The positions of the columns that may be read."""
        found = {find_column(names, column) for column in self.columns}
        # Where a column is lacking, all are kept, so that the error can list them.
        return [position for position, name in enumerate(names) if name in found or None in found]

    @cached_property
    def _only(self) -> Route:
        return next(iter(self.routes.values()))

    def _routes(self, records: Sequence[Record], shared: Record) -> list[Route]:
        assert self.column
        return [self._known(level(value), row) for row, value in enumerate(values_of(records, self.column, shared))]

    def _known(self, traffic: str, row: int) -> Route:
        if traffic not in self.routes:
            problem = f'the traffic type "{traffic[:80]}" in column "{self.column}" is unknown.'
            raise CellError(row, f"{problem} There are models for {listed(sorted(self.routes))}.")
        return self.routes[traffic]
