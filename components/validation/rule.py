"""A measure of the log, and the range that it must keep to."""

from dataclasses import dataclass
from typing import NamedTuple


class Measure(NamedTuple):
    value: float
    observed: str  # what to tell a person if the value is out of range


@dataclass(frozen=True)
class Rule:
    name: str
    measures: list[Measure]  # one for each column or traffic type
    low: float | None = None
    high: float | None = None
    fails: bool = True  # or only warns
    acceptable: bool = False
