"""Encoders applied one after another."""

from dataclasses import dataclass

from msgspec import Struct

from cvrflow.components.arrays import Codes, Floats
from cvrflow.components.data.rows import Rows
from cvrflow.components.model.protocols import Encoder, Encoding
from cvrflow.components.model.state import Stored


@dataclass(frozen=True, eq=False)
class Chained(Stored):
    steps: tuple[Encoding, ...]

    def transform(self, codes: Codes, numbers: Floats) -> tuple[Codes, Floats]:
        for step in self.steps:
            codes, numbers = step.transform(codes, numbers)
        return codes, numbers


class Chain(Struct, frozen=True):
    encoders: tuple[Encoder, ...]

    def fit(self, rows: Rows) -> tuple[Chained, Rows]:
        steps = []
        for encoder in self.encoders:
            step, rows = encoder.fit(rows)
            steps.append(step)
        return Chained(tuple(steps)), rows
