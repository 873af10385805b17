"""Columns from the click's local time."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from cvrflow.components.arrays import Floats, Indices
from cvrflow.components.model.state import Stored

# Every time zone's hours begin on a quarter of an hour in UTC.
_QUARTER = 900
_COLUMNS = ("time_hour", "time_peak", "time_weekday", "time_weekend", "time_season", "time_holiday")
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
# Named by their months, which holds in either hemisphere.
_SEASONS = ("Dec-Feb", "Mar-May", "Jun-Aug", "Sep-Nov")
_ANSWER = ("no", "yes")


@dataclass(frozen=True, eq=False)
class Calendar(Stored):
    """
    >>> saturday_noon = Calendar("Asia/Shanghai", (12,)).derive({}, np.array([1704513600.0]))
    >>> [column[0].as_py() for column in saturday_noon.values()]
    ['12', 'yes', 'Sat', 'yes', 'Dec-Feb']
    """

    timezone: str
    peak_hours: tuple[int, ...]
    holidays: Indices | None = None  # as `date.toordinal`

    @property
    def needs(self) -> tuple[str, ...]:
        return ()

    @property
    def gives(self) -> dict[str, str]:
        return dict.fromkeys(_COLUMNS[:-1] if self.holidays is None else _COLUMNS, "time")

    @property
    def numbers(self) -> tuple[str, ...]:
        return ()

    def derive(self, columns: Mapping[str, pa.Array], time: Floats) -> dict[str, pa.Array]:
        quarters, which = np.unique(np.floor(time / _QUARTER), return_inverse=True)
        described = [self._describe(quarter * _QUARTER) for quarter in quarters.tolist()]
        rows = pa.array(which)
        return {
            name: pa.array([levels[column] for levels in described], pa.string()).take(rows)
            for column, name in enumerate(self.gives)
        }

    def _describe(self, instant: float) -> tuple[str, ...]:
        try:
            local = datetime.fromtimestamp(instant, ZoneInfo(self.timezone))
        except (ValueError, OverflowError):  # no time, or none on the calendar
            return ("",) * len(_COLUMNS)
        return (
            str(local.hour),
            _ANSWER[local.hour in self.peak_hours],
            _WEEKDAYS[local.weekday()],
            _ANSWER[local.weekday() >= 5],
            _SEASONS[local.month % 12 // 3],
            _ANSWER[local.toordinal() in self._days_off],
        )

    @cached_property
    def _days_off(self) -> frozenset[int]:
        return frozenset(() if self.holidays is None else self.holidays.tolist())
