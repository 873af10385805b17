"""Columns, ids and times: the rules that do not concern the sales ratio."""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cvrflow.components.data.names import find_column, listed
from cvrflow.components.data.roles import UNIQUE
from cvrflow.components.data.snapshot import Snapshot
from cvrflow.components.data.times import strays
from cvrflow.components.data.values import try_numbers
from cvrflow.components.durations import seconds, spell
from cvrflow.components.validation.profile import ColumnProfile, Profile, level_counts
from cvrflow.components.validation.rule import Measure, Rule
from cvrflow.components.validation.settings import ValidationSettings

_FEWEST_ROWS = 100  # to judge a column by


def own_rules(snapshot: Snapshot, new: Profile, settings: ValidationSettings) -> Iterator[Rule]:
    """What needs no baseline."""
    facts = snapshot.facts
    if facts.id_column:
        told = (
            f'{facts.repeated_ids:,} rows repeat an earlier "{facts.id_column}". If exports overlap, `cvrflow import` '
            "keeps each click once; max_repeated_ids under [validation] allows a share."
        )
        repeated = [Measure(facts.repeated_ids / new.rows, told)]
        yield Rule("Unique ids", repeated, high=settings.max_repeated_ids)
        yield Rule("Unique ids", repeated, high=0, fails=False)
    limits = settings.max_empty
    for name, column in new.columns.items():
        limit = limits.get(find_column(limits, name) or "") if isinstance(limits, dict) else limits
        if limit is not None:
            told = f'"{name}" is empty in {column.empty:.1%} of rows, and max_empty is {limit:.1%}.'
            yield Rule("Empty cells within their bounds", [Measure(column.empty, told)], high=limit)
    sold = [
        Measure(rows.sales, f"{name} has no sale in {len(rows):,} rows.") for name, rows in snapshot.traffic.items()
    ]
    yield Rule("Sales in each traffic type", sold, low=1, fails=False)
    if snapshot.schema.time:
        yield from _time_rules(snapshot, settings)
    if snapshot.schema.sale_time:
        yield from _sale_time_rules(snapshot, settings)


def baseline_rules(snapshot: Snapshot, new: Profile, old: Profile, settings: ValidationSettings) -> Iterator[Rule]:
    gone = [name for name, was in old.columns.items() if was.empty < 1 and not find_column(new.names, name)]
    added = [name for name in new.columns if not find_column(old.names, name)]
    absent = [name for name in old.traffic if name not in new.traffic]
    name = "Columns of the last good snapshot"
    yield Rule(name, [Measure(len(gone), f"the log lacks {listed(gone)}.")], high=0, acceptable=True)
    yield Rule("No new columns", [Measure(len(added), f"the log has gained {listed(added)}.")], high=0, fails=False)
    yield Rule("Traffic types", [Measure(len(absent), f"there is no row of {listed(absent)}.")], high=0, fails=False)
    told = f"the log has {new.rows:,} rows, against {old.rows:,} before."
    yield Rule("Row count like the last good snapshot's", [Measure(new.rows / old.rows, told)], low=0.1, fails=False)

    pairs = {
        name: (now, old.columns[match])
        for name, now in new.columns.items()
        if (match := find_column(old.columns, name))
    }
    numbers = (find_column(new.names, name) for name, was in old.columns.items() if was.numeric)
    types = [_type_change(snapshot, name) for name in numbers if name]
    yield Rule("Column types", types, high=0, acceptable=True)
    if min(new.rows, old.rows) < _FEWEST_ROWS:
        return
    emptier = [
        Measure(now.empty - was.empty, f'"{name}" is empty in {now.empty:.1%} of rows, against {was.empty:.1%} before.')
        for name, (now, was) in pairs.items()
    ]
    yield Rule("Empty cells", emptier, high=0.5, acceptable=True)
    yield Rule("Empty cells", emptier, high=0.1, fails=False)
    yield from _level_rules(snapshot, pairs, new.rows / old.rows, settings)


def _type_change(snapshot: Snapshot, name: str) -> Measure:
    """Of a column that held numbers. Whole ones are read as categories, which is no fault."""
    schema = snapshot.schema
    if name in schema.categories:
        texts = next(iter(snapshot.traffic.values())).levels[schema.categories.index(name)]
        for row in try_numbers(texts, schema.decimal)[1][:1]:
            return Measure(1, f'"{name}" held numbers, and now holds text, such as {listed([texts[row].as_py()])}.')
    why = schema.excluded.get(name, "")
    return Measure(why.startswith(UNIQUE), f'"{name}" held numbers, and is now left out as {why}.')


def _level_rules(
    snapshot: Snapshot,
    pairs: dict[str, tuple[ColumnProfile, ColumnProfile]],
    growth: float,
    settings: ValidationSettings,
) -> Iterator[Rule]:
    collapsed, changed, unseen = [], [], []
    for name, (now, was) in pairs.items():
        if not (now.cardinality and was.cardinality):
            continue
        told = f'"{name}" has {now.cardinality:,} levels, against {was.cardinality:,} before.'
        collapsed.append(Measure(now.cardinality == 1 and was.cardinality >= 4 and growth >= 0.5, told))
        # Levels may come and go in step with the rows, but no faster.
        change = now.cardinality / was.cardinality
        changed.append(Measure(change / np.clip(change, min(growth, 1), max(growth, 1)), told))
        if was.levels:
            index = snapshot.schema.categories.index(name)
            texts = pc.utf8_slice_codeunits(next(iter(snapshot.traffic.values())).levels[index], 0, 100)
            seen = np.asarray(pc.is_in(texts, value_set=pa.array([*was.levels, ""])))
            share = level_counts(snapshot, index)[~seen].sum() / snapshot.rows
            unseen.append(Measure(share, f'{share:.1%} of rows have a "{name}" that the last good snapshot lacks.'))
    yield Rule("Cardinalities", collapsed, high=0, acceptable=True)
    yield Rule("Cardinalities", changed, 1 / 3, 3, fails=False)
    if settings.max_unseen is not None:
        yield Rule("Unseen levels", unseen, high=settings.max_unseen, acceptable=True)
    yield Rule("Unseen levels", unseen, high=0.5, fails=False)


def _time_rules(snapshot: Snapshot, settings: ValidationSettings) -> Iterator[Rule]:
    told = f"{snapshot.facts.unsorted:,} rows are older than the row above; they are put in time order."
    yield Rule("Time order", [Measure(snapshot.facts.unsorted, told)], high=0, fails=False)
    parts = snapshot.traffic.values()
    end, late = strays(np.concatenate([t for rows in parts for t in (rows.time, rows.sale_time[rows.sale_time > 0])]))
    told = (
        f"{len(late):,} click or sale times, up to {_moment(late.max(initial=end))}, lie far beyond the rest, which "
        f"end at {_moment(end)}. A champion would count as trained until then. Correct or remove such rows."
    )
    yield Rule("No times far ahead", [Measure(len(late), told)], high=0, acceptable=True)
    gaps, shares = [], []
    for name, rows in snapshot.traffic.items():
        steps = np.diff(rows.time)
        if not steps.any():
            continue
        gap, start = steps.max(), rows.time[steps.argmax()]
        told = f"{name} has no click for {spell(gap)} after {_moment(start)}."
        gaps.append(Measure(gap, told))
        # With few distinct times, such as bare dates, a large step is no gap.
        usual = (steps.sum() - gap) / max(np.count_nonzero(steps) - 1, 1)
        shares.append(Measure(gap / steps.sum() * (0 < 20 * usual < gap), told))
    if settings.max_gap:
        yield Rule("Gaps in time", gaps, high=seconds(settings.max_gap))
    yield Rule("Gaps in time", shares, high=0.2, fails=False)


def _sale_time_rules(snapshot: Snapshot, settings: ValidationSettings) -> Iterator[Rule]:
    delays = np.concatenate([rows.sale_time[rows.label] - rows.time[rows.label] for rows in snapshot.traffic.values()])
    early = delays[delays < 0]
    told = (
        f"{len(early):,} of {len(delays):,} sales come before their click, by up to {spell(-early.min(initial=0))}. "
        "Check the two columns' time zones; max_early_sales under [validation] allows a share."
    )
    measures = [Measure(len(early) / len(delays), told)]
    yield Rule("Sale after click", measures, high=settings.max_early_sales)
    yield Rule("Sale after click", measures, high=0, fails=False)
    stray, untimed = snapshot.facts.stray_sale_times, int(np.isnan(delays).sum())
    measures = [
        Measure(stray, f"{stray:,} rows have a sale time but no sale; they count as no sale."),
        Measure(untimed, f"{untimed:,} sales have no sale time; they count as immediate."),
    ]
    yield Rule("Sale times match the labels", measures, high=0, fails=False)


def _moment(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M} UTC" if 0 <= time < 1e11 else f"{time:g}"
