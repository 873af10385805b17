"""The logs, each split once in time order."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import DATA, synthetic_log

SEEDS = (0, 1, 2)


@dataclass(frozen=True)
class Log:
    name: str
    locate: Callable[[], Path]
    target: str
    time: str | None
    training_rows: int
    test_rows: int
    not_features: tuple[str, ...] = ()  # cvrflow has to find these by itself
    dropped: tuple[str, ...] = ()  # nobody sees these
    numbers: tuple[str, ...] = ()  # only the peers are told
    separator: str = ","
    has_signal: bool = True

    @property
    def is_synthetic(self) -> bool:
        return self.name.startswith("synthetic")

    @cached_property
    def _frame(self) -> pd.DataFrame:
        frame = pd.read_csv(self.locate(), sep=self.separator, dtype=str, keep_default_na=False)
        if self.time:
            frame = frame.iloc[np.argsort(pd.to_datetime(frame[self.time], format="ISO8601"), kind="stable")]
        return frame.drop(columns=list(self.dropped)).head(self.training_rows + self.test_rows)

    @property
    def earlier(self) -> pd.DataFrame:
        return self._frame.iloc[: self.training_rows]

    @property
    def later(self) -> pd.DataFrame:
        return self._frame.iloc[self.training_rows :]

    @property
    def features(self) -> list[str]:
        return [name for name in self._frame if name not in (self.target, self.time, *self.not_features)]

    def labels(self, rows: pd.DataFrame) -> np.ndarray:
        return rows[self.target].isin(["1", "yes"]).to_numpy()


def _real(folder: str, file: str) -> Callable[[], Path]:
    return lambda: DATA / folder / f"{file}.csv.gz"


def synthetic(name: str, seed: int) -> Log:
    roles = ("click_id", "traffic", "sale_time")
    locate = partial(synthetic_log, name, seed)
    return Log(f"synthetic {name}, seed {seed}", locate, "sale", "click_time", 50_000, 30_000, roles)


_BANK_NUMBERS = (
    *("age", "campaign", "pdays", "previous"),
    *("emp.var.rate", "cons.price.idx", "cons.conf.idx", "euribor3m", "nr.employed"),
)
LOGS = (
    Log(
        "talkingdata",
        _real("talkingdata", "clicks"),
        "is_attributed",
        "click_time",
        50_000,
        50_000,
        ("attributed_time",),
    ),
    Log("avazu", _real("avazu", "impressions"), "click", "time", 7_000, 3_000),
    Log("ipinyou", _real("ipinyou", "impressions"), "click", None, 26_773, 21_150),
    Log("bank", _real("bank", "calls"), "y", None, 33_000, 8_188, (), ("duration",), _BANK_NUMBERS, ";"),
    Log("open_bandit", _real("open_bandit", "impressions"), "click", "timestamp", 42_000, 18_000, has_signal=False),
    *(synthetic(name, seed) for seed in SEEDS for name in ("best_30min", "test_1day")),
)
