"""Ids for rows that have none: their content, and their occurrence number in the file."""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cvrflow.components.arrays import Floats
from cvrflow.components.data.values import levels

_PIECE = 100_000


def content_ids(columns: Sequence[pa.ChunkedArray], time: Floats) -> pa.Array:
    """Stored data depends on these staying as they are. The time comes first, which keeps the index compact.

    >>> content_ids([pa.chunked_array([["7", "007", "7.0"]])], np.full(3, 60.0)).to_pylist()
    ['60-478641d01a5f065e8067-0', '60-a3246444beb6fb2ecb1e-0', '60-478641d01a5f065e8067-1']
    """
    micros = np.round(time * 1e6).astype(np.int64)
    digests = np.empty(len(time), "S20")
    for start in range(0, len(time), _PIECE):
        cells = [levels(column.slice(start, _PIECE)) for column in columns]
        lengths = [pc.binary_length(cell).cast(pa.string()) for cell in cells]  # so that no separator can be forged
        stamps = pa.array(micros[start : start + _PIECE]).cast(pa.string())
        rows = pc.binary_join_element_wise(stamps, *lengths, *cells, ",").cast(pa.binary())
        digests[start : start + _PIECE] = [
            blake2b(row, digest_size=10).hexdigest() for row in rows.to_numpy(zero_copy_only=False)
        ]
    order = np.argsort(digests, kind="stable")
    ordered, occurrence = digests[order], np.empty(len(time), np.int64)
    occurrence[order] = np.arange(len(time)) - np.searchsorted(ordered, ordered)
    parts = (pa.array(part).cast(pa.string()) for part in (micros // 10**6, digests, occurrence))
    return pc.binary_join_element_wise(*parts, "-")
