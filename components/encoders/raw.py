"""`raw`: the R of Matos et al. (2019)."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from cvrflow.components.arrays import Floats
from cvrflow.components.data.rows import Rows
from cvrflow.components.encoders.tables import NumberTable

# No exponent, which hexadecimal ids would imitate, and few enough digits for a 32-bit float.
_NUMBER = r"^(-?[0-9]{1,30}(\.[0-9]+)?)?$"


def level_numbers(levels: pa.Array) -> Floats | None:
    """The numbers that a column's levels spell, NaN for the missing one, or None if any is other text.

    >>> level_numbers(pa.array(["", "10", "9"])), level_numbers(pa.array(["9", "x"]))
    (array([nan, 10.,  9.]), None)
    """
    if not pc.all(pc.match_substring_regex(levels, _NUMBER)).as_py():
        return None
    filled = pc.if_else(pc.equal(levels, ""), "nan", levels)
    return np.asarray(pc.cast(filled, pa.float64()))


class Raw(Struct, frozen=True, forbid_unknown_fields=True):
    """A level becomes the number that it spells. Text is numbered from 1 in sorted order, and a new level is 0."""

    def fit(self, rows: Rows) -> tuple[NumberTable, Rows]:
        columns = []
        for column, size in enumerate(rows.sizes):
            spelled = level_numbers(rows.levels[column]) if rows.levels else None
            known = np.arange(1.0, size) if spelled is None else np.nan_to_num(spelled)
            columns.append(np.append(known, np.zeros(size - len(known))))
        return NumberTable.of(columns).applied(rows)
