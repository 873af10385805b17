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


def level_numbers(rows: Rows) -> dict[int, Floats]:
    """For each column whose levels all spell numbers, the number behind every code: NaN if missing or new."""
    found = {}
    for column, texts in enumerate(rows.levels):
        # The first few levels settle it for nearly every column of text.
        if all(pc.all(pc.match_substring_regex(part, _NUMBER)).as_py() for part in (texts[:8], texts)):
            found[column] = np.full(rows.sizes[column], np.nan)
            found[column][: len(texts)] = pc.cast(pc.if_else(pc.equal(texts, ""), "nan", texts), pa.float64())
    return found


class Raw(Struct, frozen=True, forbid_unknown_fields=True):
    """A level becomes the number that it spells. Text is numbered from 1 in sorted order, and a new level is 0."""

    def fit(self, rows: Rows) -> tuple[NumberTable, Rows]:
        spelled = level_numbers(rows)
        columns = [
            np.nan_to_num(spelled[column]) if column in spelled else np.append(np.arange(1.0, size), 0)
            for column, size in enumerate(rows.sizes)
        ]
        return NumberTable.of(columns).applied(rows)
