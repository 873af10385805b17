"""What each kind of part must do. Whatever they return fitted is `Stored`, so that it can be saved as data."""

from collections.abc import Mapping
from typing import Literal, Protocol

import pyarrow as pa
from numpy.random import Generator

from cvrflow.components.arrays import Codes, Floats
from cvrflow.components.data.rows import Rows

Order = Literal["any", "time", "stream"]


class Encoding(Protocol):
    def transform(self, codes: Codes, numbers: Floats) -> tuple[Codes, Floats]: ...


class Encoder(Protocol):
    def fit(self, rows: Rows) -> tuple[Encoding, Rows]:
        """Learn from training rows, and encode them. Numbers pass through.

        The codes number the window's own levels in text order. Each column's last code means "new", and no
        training row has it.
        """


class Balancer(Protocol):
    def resample(self, rows: Rows, rng: Generator) -> Rows:
        """Return rows in time order whose weights say how often each was drawn, or `rows` itself."""


class Predictor(Protocol):
    def predict(self, codes: Codes, numbers: Floats) -> Floats:
        """The probability of a sale for each row. One row is a batch of one."""


class Learner(Protocol):
    @property
    def order(self) -> Order:
        """How the learner wants its rows.

        any: identical rows are merged into one weighted row.
        time: oldest first, so that it can hold out the newest.
        stream: oldest first, or after balancing each row as often as it was drawn, shuffled.
        """

    @property
    def takes_missing(self) -> bool:
        """If not, a missing number becomes the training median."""

    def fit(self, rows: Rows, rng: Generator) -> Predictor:
        """Fit on one thread. The rows hold both classes and are shared with other learners: change nothing."""


class Context(Protocol):
    """Call contexts through `components.context.apply`, since one may read what an earlier one gives."""

    @property
    def needs(self) -> tuple[str, ...]:
        """The columns that it reads."""

    @property
    def gives(self) -> Mapping[str, str]:
        """The columns that it adds, each with its group: ad, user, time, geography or weather."""

    @property
    def numbers(self) -> tuple[str, ...]:
        """Those of its columns that are numbers. The rest are categories."""

    def derive(self, columns: Mapping[str, pa.Array], time: Floats) -> dict[str, pa.Array]:
        """More columns for these clicks, from what was known before each. Categories come and go as levels."""
