"""The config's [context] section, with its tables read from files."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv
from msgspec import structs

from cvrflow.components.arrays import Floats, Indices
from cvrflow.components.context.apply import add_context, with_context
from cvrflow.components.context.calendar import Calendar
from cvrflow.components.context.lookup import Lookup
from cvrflow.components.context.settings import listed
from cvrflow.components.context.tables import holiday_dates, table_lookup
from cvrflow.components.data.building import click_times
from cvrflow.components.data.columns import CellError, mapped, read_numbers
from cvrflow.components.data.kinds import is_placeholder
from cvrflow.components.data.labels import parse_labels
from cvrflow.components.data.names import listed as quoted
from cvrflow.components.data.reading import Reading
from cvrflow.components.data.schema import Schema
from cvrflow.components.data.times import parse_times, resolution
from cvrflow.components.data.values import levels
from cvrflow.components.errors import InputError
from cvrflow.components.model.protocols import Context
from cvrflow.infra.files.formats import format_of, open_bytes
from cvrflow.infra.files.read import located, read_log
from cvrflow.infra.progress import log
from cvrflow.infra.settings import Settings

_YEARS_AHEAD = 5  # of a country's holidays, which a model carries as dates


def with_contexts(table: pa.Table, schema: Schema, settings: Settings) -> tuple[pa.Table, Schema, tuple[Context, ...]]:
    """What `build_snapshot` takes: the log with its derived columns, their schema, and the contexts.

    Call it after `infer_schema`, on files and stored events alike. Without a [context] section nothing changes.
    """
    contexts = load_contexts(table, schema, settings)
    if not contexts:
        return table, schema, ()
    time = click_times(table, schema, _log_reading(schema, settings))
    return add_context(contexts, table, time), with_context(schema, contexts), contexts


def load_contexts(table: pa.Table, schema: Schema, settings: Settings) -> tuple[Context, ...]:
    """The configured contexts in the order in which they apply. `table` is the whole labelled log, for history."""
    section = settings.context
    if not (section.time or section.tables or section.history):
        return ()
    if not schema.time and (section.time or section.history or any(own.time for own in section.tables.values())):
        raise InputError("[context] needs each click's time, but the log has none. Name its column with --time.")
    reading = _log_reading(schema, settings)
    time = click_times(table, schema, reading)
    columns = _Columns(table, schema, time)

    if section.time:
        days = _holidays(settings, time)
        columns.add(Calendar(section.timezone, section.time.peak_hours, days))
    for name, own in section.tables.items():
        keys = columns.named(own.joins, f"context.tables.{name}")
        lookup = _read_lookup(name, settings)
        found = np.count_nonzero(lookup.find(keys, time) >= 0)
        say = log.info if found * 2 >= len(time) else log.warning
        say(f'The table "{name}" has a record for {found:,} of {len(time):,} clicks.')
        columns.add(lookup)
    if section.history:
        from cvrflow.components.context.history import Past, history  # it imports pandas, which is slow

        sale_known = _sale_known(table, schema, reading, time, settings.horizon_seconds)
        for name, kept in section.history.items():
            where = f"context.history.{name}"
            read = columns.named((*kept.prefers, *kept.usual), where, numbers=True)
            for context in history(name, kept, Past(read | columns.named(listed(kept.key), where), time, sale_known)):
                columns.add(context)
    return tuple(columns.contexts)


def refresh_contexts(contexts: Sequence[Context], settings: Settings) -> tuple[Context, ...]:
    """A model's contexts, with the present records of the config's tables and holidays laid over those it carries.

    Call it on loading a model to score with, as `replace(model, contexts=refresh_contexts(model.contexts, settings))`,
    and again whenever `tables_stamp` changes. A table that the config lacks, or whose file is gone, stays as it is.
    """
    section, fresh = settings.context, []
    for context in contexts:
        if isinstance(context, Lookup) and context.table in section.tables:
            if section.tables[context.table].path.exists():
                context = context.updated(_read_like(context, context.table, settings))
        elif isinstance(context, Calendar) and context.holidays is not None and section.time:
            if section.time.holidays and section.time.holidays.exists():
                days = _holiday_table(section.time.holidays, settings)
                context = replace(context, holidays=np.union1d(context.holidays, days))
        fresh.append(context)
    return tuple(fresh)


def tables_stamp(settings: Settings) -> tuple[tuple[str, int, int], ...]:
    """Changes when a file behind `refresh_contexts` does. It reads none of them."""
    section = settings.context
    paths = [own.path for own in section.tables.values()]
    paths += [section.time.holidays] if section.time and section.time.holidays else []
    files = (file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path]))
    return tuple((str(file), file.stat().st_mtime_ns, file.stat().st_size) for file in files if file.is_file())


class _Columns:
    """The log's columns and those derived so far, each computed only when a later context asks for it."""

    def __init__(self, table: pa.Table, schema: Schema, time: Floats) -> None:
        self.contexts: list[Context] = []
        self._table, self._schema, self._time = table, schema, time
        self._givers: dict[str, Context] = {}

    def add(self, context: Context) -> None:
        for name in context.gives:
            if name in self._givers or name in self._table.column_names:
                raise InputError(f'[context] would add a second column "{name}". Rename the table, history or column.')
            self._givers[name] = context
        self.contexts.append(context)

    def named(self, names: Collection[str], where: str, numbers: bool = False) -> dict[str, pa.Array]:
        """As levels, or with `numbers` as float64 where the log's column is a number."""
        return {name: self._column(name, where, numbers) for name in names}

    def _column(self, name: str, where: str, numbers: bool) -> pa.Array:
        if giver := self._givers.get(name):
            return giver.derive(self.named(giver.needs, where), self._time)[name]
        if name in (self._schema.target, self._schema.sale_time):
            raise InputError(f'[{where}] names "{name}", which is not known at the click. Remove it.')
        if name not in self._table.column_names:
            known = quoted([*self._table.column_names, *self._givers], most=60)
            raise InputError(f'[{where}] names "{name}", but the log and the tables above it give only {known}.')
        if numbers and name in self._schema.numbers:
            return pa.array(read_numbers(self._table[name], name, self._schema.decimal))
        return levels(self._table[name])


def _log_reading(schema: Schema, settings: Settings) -> Reading:
    return structs.replace(settings.reading, date_order=schema.date_order or settings.date_order)


def _sale_known(table: pa.Table, schema: Schema, reading: Reading, time: Floats, horizon: float | None) -> Floats:
    """At the sale's time. Without one, only once the horizon has passed."""
    if not schema.sale_time and horizon is None:
        raise InputError(
            "[context.history] counts a sale only once it is known, but the log has no sale time. "
            "Name that column with --sale-time, or say how long a sale may take with --horizon, such as 1d."
        )
    label = parse_labels(table[schema.target], schema.target, schema.positive or reading.positive)
    known = np.where(label, time + (horizon or np.nan), np.nan)
    if schema.sale_time:
        column = table[schema.sale_time]
        timed = label & ~mapped(column, is_placeholder, bool)
        sold = parse_times(column.filter(timed), reading, schema.time_format, schema.sale_time, strict=False)
        # A sale that is dated only to the day may have come at its end.
        coarse = resolution(sold)
        known[timed] = np.maximum(sold + (coarse if coarse > resolution(time) else 0), time[timed])
    return known


def _read_lookup(name: str, settings: Settings, numbers: Collection[str] | None = None) -> Lookup:
    own = settings.context.tables[name]
    reading = structs.replace(settings.reading, encoding=own.encoding or settings.encoding, separator=own.separator)
    with _opened(own.path, reading, own.header or None) as table:
        return table_lookup(name, table, own, reading, settings.context.timezone, numbers)


def _read_like(carried: Lookup, name: str, settings: Settings) -> Lookup:
    fresh = _read_lookup(name, settings, carried.numbers)
    if fresh.needs != carried.needs or not carried.gives.keys() <= fresh.gives.keys():
        raise InputError(
            f"{settings.context.tables[name].path} no longer gives what the model was trained on: "
            f"{quoted(carried.gives)} by {quoted(carried.needs) or 'time'}. Restore those columns, or retrain."
        )
    return fresh


@contextmanager
def _opened(path: Path, reading: Reading, header: Sequence[str] | None) -> Iterator[pa.Table]:
    """A text table whose faulty cells are reported with their file. An empty `header` numbers the columns."""
    if header is None or (format_of(path) or "csv") != "csv":
        table = read_log([path], reading)
        with located(table, reading):
            yield table
        return
    as_text = dict.fromkeys(header or ("f0", "f1"), pa.string())
    try:
        with open_bytes(path) as stream:
            table = arrow_csv.read_csv(
                stream,
                arrow_csv.ReadOptions(
                    column_names=header,
                    autogenerate_column_names=not header,
                    encoding=reading.encoding.removesuffix("-sig"),
                    use_threads=False,
                ),
                arrow_csv.ParseOptions(reading.separator or ","),
                arrow_csv.ConvertOptions(column_types=as_text),
            )
    except (pa.ArrowException, OSError, UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} cannot be read: {str(error)[:200].rstrip('.')}. Check its path, `header`, `separator` and `encoding`."
        ) from None
    try:
        yield table
    except CellError as error:
        raise InputError(f"{path}, row {error.row + 1}: {error.problem}") from None


def _holidays(settings: Settings, time: Floats) -> Indices | None:
    own, days = settings.context.time, []
    if own and own.holidays:
        days.append(_holiday_table(own.holidays, settings))
    if own and own.country:
        days.append(_country_holidays(own.country, time))
    return np.unique(np.concatenate(days)) if days else None


def _holiday_table(path: Path, settings: Settings) -> Indices:
    reading = structs.replace(settings.reading, separator=None)
    with _opened(path, reading, header=()) as table:
        return holiday_dates(table, reading)


def _country_holidays(place: str, time: Floats) -> Indices:
    import holidays  # slow to import, and scoring needs only the dates

    country, _, region = place.upper().partition("-")
    now = datetime.now(UTC).timestamp()
    first, last = (datetime.fromtimestamp(end, UTC).year for end in (time.min(initial=now), time.max(initial=now)))
    try:
        with warnings.catch_warnings(action="ignore"):  # of years that a lunar calendar does not reach
            days = holidays.country_holidays(country, region or None, range(first - 1, last + _YEARS_AHEAD))
    except NotImplementedError:
        raise InputError(
            f'[context.time] names the country "{place}", whose holidays are not known. '
            'Give an ISO code like "CN" or "US-CA", or a table of dates as `holidays`.'
        ) from None
    return np.array([day.toordinal() for day in days], np.int64)
