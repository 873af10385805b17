"""A local Parquet copy of a stream, so that a snapshot reads only what is new from MongoDB.

Events never change, so the copy is right up to some time of arrival if it holds as many events as MongoDB does.
"""

import math
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timedelta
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
from cvrflow.infra.mongo.store import BY_TIME, retention_of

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
# A batch that was being written during the last snapshot may have arrived before the copy's newest event.
_DOUBTS = timedelta(0), timedelta(seconds=10), timedelta(minutes=15)


def mirrored(events: Collection[Document], path: Path, since: float = -math.inf, until: float = math.inf) -> pa.Table:
    """The events whose click is in the range, both ends included, in the order of their arrival."""
    in_range = {"time": {"$gte": since, "$lte": until}}
    copy = _copy(path, since, until)
    sound = _sound_part(copy, events, in_range)
    query: dict[str, Any] = in_range if math.isfinite(since) or math.isfinite(until) else {}
    if len(sound):
        query = query | {"received": {"$gt": pc.max(sound["received"]).as_py()}}
    new = list(_fetch(events, query))
    if not new and len(sound) == len(copy):
        return copy
    table = pa.concat_tables([sound, *new], promote_options="default")
    table = table.sort_by([("received", "ascending"), ("position", "ascending")])
    with replacing(path) as partial:
        parquet.write_table(table, partial, write_statistics=False)
    return table


def _sound_part(copy: pa.Table, events: Collection[Document], in_range: dict[str, Any]) -> pa.Table:
    """As much of the copy, from its start, as MongoDB's count confirms."""
    if len(copy) and retention_of(events):
        oldest = events.find_one(sort=[("received", 1)])
        copy = copy.filter(pc.greater_equal(copy["received"], oldest["received"] if oldest else datetime.max))
    for doubt in _DOUBTS if len(copy) else ():
        newest = pc.max(copy["received"]).as_py() - doubt
        part = copy.slice(0, pc.sum(pc.less_equal(copy["received"], newest)).as_py())
        if len(part) == events.count_documents(in_range | {"received": {"$lte": newest}}, hint=BY_TIME):
            return part
    return _COLUMNS.empty_table()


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
