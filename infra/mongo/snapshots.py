"""From stored events to a snapshot: one row for each click that has a redirect, or a sale in a covered period."""

import math
from dataclasses import replace
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from msgspec import structs

from cvrflow.components.arrays import Floats
from cvrflow.components.data.building import build_snapshot
from cvrflow.components.data.names import find_column, listed
from cvrflow.components.data.reading import Reading
from cvrflow.components.data.roles import infer_schema
from cvrflow.components.data.schema import Roles
from cvrflow.components.data.snapshot import Snapshot
from cvrflow.components.data.times import parse_times
from cvrflow.components.data.values import level, texts
from cvrflow.components.durations import seconds, spell
from cvrflow.components.errors import InputError, ValidationError
from cvrflow.infra.files.source import with_contexts
from cvrflow.infra.mongo.documents import Description
from cvrflow.infra.mongo.events import Choice, Events, choose_rows, missed_sales, read_events, weigh_rows
from cvrflow.infra.mongo.mirror import FIELD
from cvrflow.infra.mongo.store import EventStore, connected, stored_datasets
from cvrflow.infra.settings import DEMO_DATASET, DSP_DATASET, SIMULATED_DATASET, Settings

_HOW_TO_FILL = "Add events with `cvrflow collect --url URL` or `cvrflow import FILE`"


def stored_dataset(uri: str, settings: Settings) -> str:
    """The dataset that was named, or the config's DSP's, or the only one. Simulated ones give way to a real one."""
    if settings.dataset:
        return settings.dataset
    with connected(uri) as client:
        found = stored_datasets(client, settings.store)
    if settings.dsp.url:
        found = [dataset for dataset in found if dataset.name in (DSP_DATASET, SIMULATED_DATASET)] or found
    real = [dataset.name for dataset in found if not dataset.simulated]
    names = (
        real
        or [dataset.name for dataset in found if dataset.name != DEMO_DATASET]
        or [dataset.name for dataset in found]
    )
    if len(names) > 1:
        raise InputError(f"Several datasets have stored events: {listed(names)}. Name one with --dataset.")
    if not names:
        raise ValidationError(f"No events are stored. {_HOW_TO_FILL}.")
    return names[0]


def snapshot_from_store(uri: str, dataset: str, settings: Settings) -> Snapshot:
    """The clicks of the settings' time range, labelled with all the sales known now."""
    since, until = settings.store.since, settings.store.until
    first, last = _instant(since, -math.inf, settings.reading), _instant(until, math.inf, settings.reading)
    with connected(uri) as client:
        store = EventStore(client, dataset, settings.store)
        description = store.description()
        if not description:
            others = listed(found.name for found in stored_datasets(client, settings.store))
            remedy = f"Choose from {others} with --dataset" if others else _HOW_TO_FILL
            raise InputError(f'No events are stored under dataset "{dataset}". {remedy}.')
        if not description.time and (since, until) != (None, None):
            raise InputError(f'Dataset "{dataset}" has no times, so it takes no time range.')
        if since is None and settings.store.history and description.time:
            first = store.retrying(lambda: store.newest_click(last)) - seconds(settings.store.history)
        events = store.retrying(lambda: read_events(store, description, settings, first, last))
    choice = choose_rows(events, first, last)
    if not choice.redirects.any():
        within = " in that time range" if len(events.redirects) or math.isfinite(first) or math.isfinite(last) else ""
        raise ValidationError(f'Dataset "{dataset}" has no redirects{within}. {_HOW_TO_FILL}.')
    return _build(events, choice, description, settings)


def _build(events: Events, choice: Choice, description: Description, settings: Settings) -> Snapshot:
    table, roles = _table(events, choice, description, settings)
    reading = Reading(decimal=settings.decimal or description.decimal)
    schema = infer_schema(table, roles, reading)
    schema = structs.replace(
        schema,
        excluded=schema.excluded | dict.fromkeys(description.outcomes, "it nearly gives the label away"),
        date_order=description.date_order or settings.date_order,
        time_format=description.time_format,
    )
    table, schema, contexts = with_contexts(table, schema, settings)
    if not schema.features:
        raise InputError("The stored events have no attribute to learn from. Name the ones to use with --features.")
    weight, unknown = weigh_rows(events, choice, description)
    ends = [period.end for period in events.periods if period.stream == "sales" and math.isfinite(period.end)]
    observed_until = max(ends) if ends and description.time else None
    snapshot = build_snapshot(
        table,
        schema,
        reading,
        weight=weight,
        observed_until=observed_until,
        horizon=settings.horizon_seconds,
        contexts=contexts,
        simulated=description.simulated,
    )
    notes = [*snapshot.notes]
    if choice.uncovered:
        notes.append(f"{choice.uncovered:,} sales are left out, since no redirects were collected around their clicks.")
    if weight is not None and (weight != 1).any():
        rates = ", ".join(f"{rows.rate:.2%} for {name}" for name, rows in snapshot.traffic.items())
        notes.append(f"Rows are weighted by the DSP's totals, which gives a rate of {rates}.")
    if weight is not None and unknown:
        notes.append(f"The DSP's totals give no sampling rates for {listed(unknown)}.")
    if (missed := missed_sales(events)) > 0.05 * snapshot.sales:
        notes.append(
            f"{missed:,} sales happened while nothing was collected and were never fetched. The late sales among them "
            "are missing, so the rate may be too low. Collect without breaks, or give --true-rate."
        )
    if (lag := max(rows.time[-1] for rows in snapshot.traffic.values()) - snapshot.observed_until) > 3600:
        notes.append(f"Sales were last collected {spell(lag)} before the newest click.")
    facts = structs.replace(snapshot.facts, unsorted=0)  # the order of arrival says nothing about the log
    return replace(snapshot, notes=tuple(notes), facts=facts, rates_known=snapshot.rates_known and not unknown)


def _table(events: Events, choice: Choice, description: Description, settings: Settings) -> tuple[pa.Table, Roles]:
    redirects = events.redirects if choice.redirects.all() else events.redirects.filter(choice.redirects)
    # What only sales carry, such as a payout, would give the label away.
    names = [name for name in redirects.column_names if name.startswith(FIELD) and _is_used(redirects[name])]
    names = [name for name in names if unquote(name.removeprefix(FIELD)) not in description.outcomes]
    shared = [name for name in ("_id", "time", *names) if name in events.sales.column_names]
    parts = redirects.select(["_id", "time", *names]), events.sales.select(shared).take(choice.lone)
    rows = pa.concat_tables(parts, promote_options="default")
    sale = np.concatenate([choice.sale_of[choice.redirects], choice.lone])
    columns = {unquote(name.removeprefix(FIELD)): rows[name] for name in sorted(names)}

    def add(name: str, column: pa.Array) -> str:
        while name in columns:
            name += "_"
        columns[name] = column
        return name

    sale_times = events.sales["sale_time"].to_numpy()
    timed_sales = description.time and (description.sale_time or not np.isnan(sale_times).all())
    sale_time = pa.DictionaryArray.from_arrays(sale, _spelled(sale_times).fill_null(""), mask=sale < 0)
    given = _given_roles(list(columns), description, settings)
    roles = structs.replace(
        given,
        target=add(description.target, pa.DictionaryArray.from_arrays((sale >= 0).astype(np.int8), ["0", "1"])),
        time=add(description.time, _spelled(rows["time"].to_numpy())) if description.time else None,
        sale_time=add(description.sale_time or "sale_time", sale_time) if timed_sales else None,
        id=add(description.id, rows["_id"]) if description.id else None,
    )
    return pa.table(columns), roles


def _given_roles(attributes: list[str], description: Description, settings: Settings) -> Roles:
    """What is said about the attributes: by the settings, or else when the first file was imported."""
    for role in ("target", "time", "sale_time", "id"):
        if (wanted := getattr(settings, role)) and wanted != getattr(description, role) and wanted in attributes:
            raise InputError(
                f'Dataset "{description.name}" was stored with "{wanted}" as an attribute, so it cannot be the {role}. '
                f"Drop --{role.replace('_', '-')}, or import into another dataset."
            )
    ignore = tuple(
        name for name in settings.ignore if not find_column(description.outcomes + description.indexes, name)
    )
    ignore = ignore or tuple(name for name in description.ignore if name in attributes)
    traffic = settings.traffic or description.traffic
    return Roles(
        traffic=None if traffic and find_column(ignore, traffic) else traffic,
        features=settings.features or description.features,
        ignore=ignore,
        numeric=settings.numeric or description.numeric,
    )


def _is_used(column: pa.ChunkedArray) -> bool:
    """The local copy may keep the column of an attribute whose events are gone."""
    return bool(column.null_count < len(column))


def _spelled(times: Floats) -> pa.Array:
    return texts(pa.array(np.round(np.nan_to_num(times) * 1e6).astype("datetime64[us]"), mask=np.isnan(times)))


def _instant(moment: float | str | None, default: float, reading: Reading) -> float:
    if moment is None or isinstance(moment, int | float):
        return default if moment is None else moment
    instant = float(parse_times(pa.array([level(moment)]), reading, strict=False)[0])
    if math.isnan(instant):
        raise InputError(f'"{moment}" is not a time. Write it like 2024-03-25 14:30.')
    return instant
