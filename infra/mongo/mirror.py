"""A local Parquet copy of a stream, so that a snapshot reads only what is new from MongoDB.

Events never change, and those written together share a `received`. So the copy of a batch is right if its count
is, whatever other writers and the retention have done meanwhile.
"""

import math
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from operator import itemgetter
from pathlib import Path
from typing import Any

import bson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as parquet
from pymongo.collection import Collection

from cvrflow.components.model.state import check_format
from cvrflow.infra.home import replacing
from cvrflow.infra.mongo.documents import FORMAT, Document
from cvrflow.infra.mongo.store import BY_TIME

FIELD = "fields."  # begins the name of each attribute's column
_COLUMNS = pa.schema(
    {
        "_id": pa.string(),
        "format": pa.int32(),
        "time": pa.float64(),
        "sale_time": pa.float64(),
        "received": pa.timestamp("ms"),
        "position": pa.int32(),
    }
)
_BATCH = 20_000


def mirrored(events: Collection[Document], path: Path, since: float = -math.inf, until: float = math.inf) -> pa.Table:
    """The events whose click is in the range, both ends included, in the order of their arrival."""
    in_range = {"time": {"$gte": since, "$lte": until}}
    copy = _copy(path, since, until)
    if not len(copy):
        parts = list(_fetch(events, in_range if math.isfinite(since) or math.isfinite(until) else {}))
    else:
        held = {found["values"]: found["counts"] for found in pc.value_counts(copy["received"]).to_pylist()}
        summary = {"_id": "$received", "count": {"$sum": 1}, "first": {"$min": "$time"}, "last": {"$max": "$time"}}
        batches = list(events.aggregate([{"$match": in_range}, {"$group": summary}], hint=dict(BY_TIME)))
        stale = [batch for batch in batches if held.get(batch["_id"]) != batch["count"]]
        if not stale and len(batches) == len(held):
            return copy
        sound: list[datetime] = [batch["_id"] for batch in batches if held.get(batch["_id"]) == batch["count"]]
        parts = [copy.filter(pc.is_in(copy["received"], value_set=pa.array(sound, pa.timestamp("ms"))))]
        stale.sort(key=itemgetter("first"))
        for start in range(0, len(stale), 1000):
            some = stale[start : start + 1000]
            times = {"$gte": some[0]["first"], "$lte": max(batch["last"] for batch in some)}
            parts += _fetch(events, {"time": times, "received": {"$in": [batch["_id"] for batch in some]}})
    table = pa.concat_tables([_COLUMNS.empty_table(), *parts], promote_options="default")
    table = table.sort_by([("received", "ascending"), ("position", "ascending")])
    with replacing(path) as partial:
        parquet.write_table(table, partial, write_statistics=False)
    return table


def _copy(path: Path, since: float, until: float) -> pa.Table:
    with suppress(OSError, pa.ArrowException):  # a copy that is missing or damaged is made anew
        table = parquet.ParquetFile(path).read()
        if (pc.max(table["format"]).as_py() or FORMAT) == FORMAT:
            inside = pc.and_(pc.greater_equal(table["time"], since), pc.less_equal(table["time"], until))
            return table if pc.all(inside).as_py() else table.filter(inside)
    return _COLUMNS.empty_table()


def _fetch(events: Collection[Document], query: dict[str, Any]) -> Iterator[pa.Table]:
    """MongoDB reads the next batch while this one is converted."""
    with events.find_raw_batches(query, batch_size=_BATCH) as cursor, ThreadPoolExecutor(1) as reader:
        coming: Future[Any] = reader.submit(next, cursor, b"")
        while raw := coming.result():
            coming = reader.submit(next, cursor, b"")
            yield _table(bson.decode_all(raw))


def _table(documents: list[Document]) -> pa.Table:
    check_format("The data in MongoDB", max(map(itemgetter("format"), documents)), FORMAT)
    table = pa.Table.from_struct_array(pa.array(documents, pa.struct(_COLUMNS)))
    fields = list(map(itemgetter("fields"), documents))
    names = sorted(set().union(*fields))
    values = pa.array(fields, pa.struct([(name, pa.string()) for name in names]))
    for name, column in zip(names, values.flatten(), strict=True):
        table = table.append_column(FIELD + name, column.dictionary_encode())
    return table
