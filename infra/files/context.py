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
from cvrflow.components.context.calendar import Calendar
from cvrflow.components.context.chain import Chain
from cvrflow.components.context.lookup import Lookup
from cvrflow.components.context.settings import listed
from cvrflow.components.context.tables import holiday_dates, table_lookup
from cvrflow.components.data.building import click_times
from cvrflow.components.data.columns import CellError
from cvrflow.components.data.names import listed as quoted
from cvrflow.components.data.reading import Reading
from cvrflow.components.data.schema import Schema
from cvrflow.components.errors import InputError
from cvrflow.components.model.protocols import Context
from cvrflow.infra.files.formats import format_of, open_bytes
from cvrflow.infra.files.read import located, read_log
from cvrflow.infra.progress import log
from cvrflow.infra.settings import Settings

_YEARS_AHEAD = 5  # of a country's holidays, which a model carries as dates


def load_contexts(table: pa.Table, schema: Schema, settings: Settings) -> tuple[Context, ...]:
    """The configured contexts in the order in which they apply. `table` is the whole labelled log, for history."""
    section = settings.context
    if not (section.time or section.tables or section.history):
        return ()
    if not schema.time and (section.time or section.history or any(own.time for own in section.tables.values())):
        raise InputError("[context] needs each click's time, but the log has none. Name its column with --time.")
    time = click_times(table, schema, schema.reading)
    chain = Chain(table, schema, time)

    if section.time:
        days = _holidays(settings, time)
        chain.add(Calendar(section.timezone, section.time.peak_hours, days))
    for name, own in section.tables.items():
        keys = chain.named(own.joins, f"context.tables.{name}")
        lookup = _read_lookup(name, settings)
        found = np.count_nonzero(lookup.find(keys, time) >= 0)
        say = log.info if found * 2 >= len(time) else log.warning
        say(f'The table "{name}" has a record for {found:,} of {len(time):,} clicks.')
        chain.add(lookup)
    if section.history:
        from cvrflow.components.context.history import Past, history, sales_known  # it imports pandas, which is slow

        sale_known = sales_known(table, schema, time, settings.horizon_seconds)
        for name, kept in section.history.items():
            where = f"context.history.{name}"
            read = chain.named((*kept.prefers, *kept.usual), where, numbers=True)
            for context in history(name, kept, Past(read | chain.named(listed(kept.key), where), time, sale_known)):
                chain.add(context)
    return tuple(chain.contexts)


def refresh_contexts(contexts: Sequence[Context], settings: Settings) -> tuple[Context, ...]:
    """A model's contexts, with the present records of the config's tables and holidays laid over those it carries.

    Call it on loading a model to score with, as `replace(model, contexts=refresh_contexts(model.contexts, settings))`,
    and again whenever `tables_stamp` changes. A table that the config lacks, or whose file is gone, stays as it is.
    """
    return tuple(_refreshed(context, settings) for context in contexts)


def tables_stamp(settings: Settings) -> tuple[tuple[str, int, int], ...]:
    """Changes when a file behind `refresh_contexts` does. It reads none of them."""
    section = settings.context
    paths = [own.path for own in section.tables.values()]
    paths += [section.time.holidays] if section.time and section.time.holidays else []
    files = (file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path]))
    return tuple((str(file), file.stat().st_mtime_ns, file.stat().st_size) for file in files if file.is_file())


def _refreshed(context: Context, settings: Settings) -> Context:
    tables, holidays = settings.context.tables, settings.context.time and settings.context.time.holidays
    if isinstance(context, Lookup) and context.table in tables and tables[context.table].path.exists():
        return context.updated(_read_like(context, context.table, settings))
    if isinstance(context, Calendar) and context.holidays is not None and holidays and holidays.exists():
        return replace(context, holidays=np.union1d(context.holidays, _holiday_table(holidays, settings)))
    return context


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
                arrow_csv.ParseOptions(delimiter=reading.separator or ","),
                arrow_csv.ConvertOptions(column_types=as_text),
            )
    except (pa.ArrowException, OSError, UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} cannot be read: {str(error)[:200].rstrip('.')}. "
            "Check its path, `header`, `separator` and `encoding`."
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
