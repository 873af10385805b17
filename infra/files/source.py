"""From users' files, or a DataFrame, to a snapshot."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pyarrow as pa
from msgspec import structs

from cvrflow.components.context.apply import add_context, with_context
from cvrflow.components.data.building import build_snapshot, click_times
from cvrflow.components.data.joining import join_sales, plan_join, read_sales
from cvrflow.components.data.names import name_key
from cvrflow.components.data.roles import infer_schema
from cvrflow.components.data.schema import Schema
from cvrflow.components.data.snapshot import Snapshot
from cvrflow.components.errors import InputError
from cvrflow.components.model.protocols import Context
from cvrflow.infra.files.context import load_contexts
from cvrflow.infra.files.formats import uncompressed
from cvrflow.infra.files.read import Source, located, origin_of, place_among, read_log
from cvrflow.infra.settings import Settings
from cvrflow.infra.store.snapshots import dataset_schemas


@dataclass(eq=False)
class Log:
    """A text table with its roles settled, and any separate sales joined."""

    table: pa.Table
    schema: Schema
    notes: list[str]
    observed_until: float | None = None
    horizon: float | None = None

    def hand_over(self) -> pa.Table:
        """The table, with no reference kept, so that its text can be freed while the snapshot grows."""
        table, self.table = self.table, None
        return table


def snapshot_from_files(source: Source, settings: Settings) -> Snapshot:
    log = open_log(source, settings, compact=True)
    place = partial(place_among, origin_of(log.table).files, settings.reading)
    with located(log.table, settings.reading):
        log.table, schema, contexts = with_contexts(log.table, log.schema, settings)
        if len(log.table) and not schema.features:
            reasons = "".join(f' "{name}": {reason}.' for name, reason in list(schema.excluded.items())[:10])
            raise InputError(f"No column is left to learn from.{reasons} Name the ones to use with --features.")
        snapshot = build_snapshot(
            log.hand_over(),
            schema,
            schema.reading,
            observed_until=log.observed_until,
            contexts=contexts,
            horizon=log.horizon or settings.horizon_seconds,
            place=place,
        )
    pa.default_memory_pool().release_unused()
    notes = (*log.notes, *snapshot.notes, *_kindred(source, schema, settings))
    return replace(snapshot, notes=notes, horizon=log.horizon)


def open_log(source: Source, settings: Settings, *, compact: bool = False) -> Log:
    table, roles, reading = read_log(source, settings.reading, compact=compact), settings.roles, settings.reading
    notes = origin_of(table).notes
    with located(table, reading):
        if not settings.sales:
            return Log(table, infer_schema(table, roles, reading), notes)
        sales_table = read_log([settings.sales], reading, compact=compact)
        join = plan_join(table, sales_table, roles, reading, settings.horizon_seconds)
        with located(sales_table, reading):
            sales = read_sales(sales_table, join, roles)
        joined = join_sales(table, sales, join, roles)
        schema = infer_schema(joined.table, joined.roles, structs.replace(join.reading, positive=None))
    notes += [*origin_of(sales_table).notes, joined.note]
    return Log(joined.table, schema, notes, joined.observed_until, join.horizon)


def with_contexts(table: pa.Table, schema: Schema, settings: Settings) -> tuple[pa.Table, Schema, tuple[Context, ...]]:
    """Add the columns that the config's [context] section derives."""
    contexts = load_contexts(table, schema, settings) if len(table) else ()
    if not contexts:
        return table, schema, ()
    table = add_context(contexts, table, click_times(table, schema, schema.reading))
    return table, with_context(schema, contexts), contexts


def dataset_name(source: Source, settings: Settings) -> str:
    """The name that was given, or else the first file's or folder's."""
    if settings.dataset:
        return settings.dataset
    if not isinstance(source, Sequence) or not source:
        return "dataframe"
    path = Path(source[0]).resolve() if Path(source[0]).name in ("", "..") else Path(source[0])
    return (path.name if path.is_dir() else uncompressed(path).stem) or "log"


def _kindred(source: Source, schema: Schema, settings: Settings) -> list[str]:
    """Tomorrow's export has a new name, and would start a dataset of its own unnoticed."""

    def columns(of: Schema) -> set[str]:
        return {name_key(name) for name in (of.target, of.time, of.traffic, *of.features, *of.excluded) if name}

    name, known = dataset_name(source, settings), dataset_schemas(settings.state)
    if settings.dataset or name in known:
        return []
    return [
        f'This starts a new dataset "{name}". Its columns match dataset "{other}"; '
        f"to continue that one, give --dataset {shlex.quote(other)}."
        for other, theirs in known.items()
        if columns(theirs) == columns(schema)
    ][:3]
