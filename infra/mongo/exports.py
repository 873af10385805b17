"""A log file in a dataset's terms: its attributes, its outcomes, and an id for each row."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from msgspec import structs

from cvrflow.components.arrays import Bools, Floats
from cvrflow.components.data.building import click_times
from cvrflow.components.data.columns import CellError, filled, mapped
from cvrflow.components.data.kinds import is_placeholder
from cvrflow.components.data.labels import parse_labels
from cvrflow.components.data.names import find_column, is_unnamed, listed
from cvrflow.components.data.roles import EMPTY, infer_schema, resolve_roles
from cvrflow.components.data.schema import Schema
from cvrflow.components.data.times import parse_times
from cvrflow.components.data.values import levels
from cvrflow.components.errors import InputError
from cvrflow.infra.files.read import origin_of
from cvrflow.infra.files.source import open_log
from cvrflow.infra.mongo.documents import Description
from cvrflow.infra.mongo.identity import content_ids
from cvrflow.infra.progress import log
from cvrflow.infra.settings import Settings

_ENOUGH_SALES = 20


@dataclass(frozen=True, eq=False)
class Export:
    """One file, checked in full before any of it is stored."""

    attributes: dict[str, pa.ChunkedArray]  # by the dataset's names
    outcomes: dict[str, pa.ChunkedArray]  # stored with the sale only
    ids: pa.Array
    time: Floats
    label: Bools
    sale_time: Floats


def settle_roles(
    table: pa.Table, path: Path, partition: dict[str, str], known: Description | None, settings: Settings
) -> tuple[pa.Table, Schema]:
    """A later file is read as the dataset's first one was."""
    for note in origin_of(table).notes:
        log.info("%s", note)
    for name, value in partition.items():
        table = table if name in table.column_names else table.append_column(name, pa.repeat(value, len(table)))
    if known:
        names = table.column_names
        roles = {role: getattr(known, role) for role in ("target", "time", "traffic", "sale_time", "id")}
        pinned = {role: name for role, name in roles.items() if name and find_column(names, name)}
        pinned |= {name: getattr(known, name) for name in ("decimal", "date_order", "positive")}
        pinned["ignore"] = tuple(name for name in known.ignore if find_column(names, name))
        settings = structs.replace(settings, **{name: v for name, v in pinned.items() if not getattr(settings, name)})
    if settings.sales:
        joined = open_log([path], settings)
        return joined.table, joined.schema
    return table, infer_schema(table, settings.roles, settings.reading)


def sale_times(table: pa.Table, schema: Schema, label: Bools) -> Floats:
    """NaN where there is no sale, or its time is not known."""
    times = np.full(len(table), np.nan)
    if schema.sale_time:
        timed = label & ~mapped(table[schema.sale_time], is_placeholder, bool)
        times[timed] = parse_times(table[schema.sale_time].filter(timed), schema.reading, schema.time_format)
    return times


def _indexes(schema: Schema) -> list[str]:
    """Row numbers, which differ from one export to the next."""
    return [name for name, why in schema.excluded.items() if is_unnamed(name) or "an index" in why]


def _outcomes(schema: Schema) -> list[str]:
    return [name for name, why in schema.excluded.items() if "label away" in why and name != schema.sale_time]


def _attributes(table: pa.Table, schema: Schema) -> list[str]:
    roles = {schema.target, schema.time, schema.sale_time, schema.id, *_outcomes(schema), *_indexes(schema)}
    return [name for name in table.column_names if name not in roles]


def describe_dataset(dataset: str, table: pa.Table, schema: Schema, settings: Settings) -> Description:
    given, attributes = resolve_roles(table.column_names, settings.roles), _attributes(table, schema)
    key = [name for name in attributes if name not in given.ignore and schema.excluded.get(name) != EMPTY]
    label = parse_labels(table[schema.target], schema.target, schema.positive)
    if np.count_nonzero(label) < _ENOUGH_SALES:
        # Until there are sales, a revenue of 0 cannot be told from an attribute.
        blank = [name for name in key if mapped(table[name], is_placeholder, bool)[~label].all()]
        key = [name for name in key if name == schema.traffic or name not in blank]
    return Description(
        name=dataset,
        target=schema.target,
        time=schema.time,
        traffic=schema.traffic,
        sale_time=schema.sale_time,
        id=schema.id,
        key=tuple(sorted(key)),
        outcomes=tuple(_outcomes(schema)),
        indexes=tuple(_indexes(schema)),
        columns=tuple(attributes),
        features=given.features,
        ignore=given.ignore,
        numeric=given.numeric,
        decimal=settings.decimal or (schema.decimal if schema.numbers else None),
        date_order=schema.date_order,
        time_format=schema.time_format,
        positive=schema.positive,
    )


def read_export(table: pa.Table, schema: Schema, known: Description, path: Path) -> Export:
    columns = {}
    for name in _attributes(table, schema) + _outcomes(schema):
        own = known.traffic if name == schema.traffic else None
        columns[own or find_column(known.columns + known.outcomes, name) or name] = table[name]
    lacking = [
        name for role in ("time", "traffic", "id") if (name := getattr(known, role)) and not getattr(schema, role)
    ]
    if lacking := lacking + [name for name in known.key if name not in columns and not known.id]:
        raise InputError(
            f'{path} lacks {listed(lacking)}, by which dataset "{known.name}" knows its rows. '
            "Export it with the same columns, or name another dataset with --dataset."
        )
    label = parse_labels(table[schema.target], schema.target, schema.positive)
    click_time = click_times(table, schema, schema.reading) if known.time else np.zeros(len(table))
    sale_time = sale_times(table, schema, label)
    if known.id:
        if not (present := filled(table[schema.id])).all():
            raise CellError(int(np.argmin(present)), f'column "{schema.id}" is empty, but every click needs its id.')
        ids = levels(table[schema.id])
    else:
        ids = content_ids([columns[name] for name in known.key], click_time)
    # A few rows may seem to give the label away by chance, so what the first file settled holds.
    leaks = {name for name in columns if name in (*known.outcomes, *_outcomes(schema)) and name not in known.key}
    attributes = {name: column for name, column in columns.items() if name not in leaks}
    return Export(attributes, {name: columns[name] for name in sorted(leaks)}, ids, click_time, label, sale_time)
