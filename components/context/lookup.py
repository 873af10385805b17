"""A join by key, as of the click. It serves tables and history alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cvrflow.components.arrays import Bools, Codes, Floats, Indices
from cvrflow.components.data.values import levels
from cvrflow.components.model.state import Stored

_BETWEEN_KEYS = "\x1f"


def joined_key(columns: Sequence[pa.Array], rows: int) -> pa.Array:
    """One text per row for a key of any number of columns, "" where one of them is missing."""
    parts = [column if column.type == pa.string() else levels(column) for column in columns]
    if len(parts) < 2:
        return parts[0] if parts else pa.repeat(_BETWEEN_KEYS, rows)
    known = [pc.if_else(pc.equal(part, ""), None, part) for part in parts]
    return pc.binary_join_element_wise(*known, _BETWEEN_KEYS).fill_null("")


@dataclass(frozen=True, eq=False)
class Values(Stored):
    """One column of records: numbers, or codes into `levels`. The last entry is the missing value."""

    group: str
    data: Floats | Codes
    levels: pa.Array | None = None

    @classmethod
    def of(cls, group: str, column: pa.Array) -> "Values":
        if column.type == pa.float64():
            return cls(group, np.append(column.to_numpy(zero_copy_only=False), np.nan))
        coded = pa.concat_arrays([column, pa.array([""])]).dictionary_encode()
        return cls(group, coded.indices.to_numpy(), coded.dictionary)

    def take(self, records: Indices) -> pa.Array:
        taken = pa.array(self.data[records])
        return taken if self.levels is None else self.levels.take(taken)


@dataclass(frozen=True, eq=False)
class Lookup(Stored):
    """Gives each click the newest record of its key that was known at its time."""

    needs: tuple[str, ...]
    keys: pa.Array
    moments: Floats  # the distinct times from which records are known, rising
    slots: Indices  # per record, rising: its key's position × len(moments) + its moment's position
    values: dict[str, Values]
    valid_for: float = np.inf
    table: str | None = None  # its name in the config, if it is a table

    @classmethod
    def of(
        cls,
        needs: tuple[str, ...],
        key: pa.Array,
        known_from: Floats,
        columns: Mapping[str, pa.Array],
        groups: Mapping[str, str],
    ) -> "Lookup":
        """Of records with the same key and time, the last counts. A timeless one is known from minus infinity."""
        usable = np.flatnonzero(pc.not_equal(key, "").to_numpy(zero_copy_only=False) & ~np.isnan(known_from))[::-1]
        coded = key.take(usable).dictionary_encode()
        moments, moment = np.unique(known_from[usable], return_inverse=True)
        slots, last = np.unique(coded.indices.to_numpy().astype(np.int64) * len(moments) + moment, return_index=True)
        values = {name: Values.of(groups[name], column.take(usable[last])) for name, column in columns.items()}
        return cls(needs, coded.dictionary, moments, slots, values)

    @property
    def gives(self) -> dict[str, str]:
        return {name: values.group for name, values in self.values.items()}

    @property
    def numbers(self) -> tuple[str, ...]:
        return tuple(name for name, values in self.values.items() if values.levels is None)

    def derive(self, columns: Mapping[str, pa.Array], time: Floats) -> dict[str, pa.Array]:
        records = self.find(columns, time)
        return {name: values.take(records) for name, values in self.values.items()}

    def find(self, columns: Mapping[str, pa.Array], time: Floats) -> Indices:
        """Each click's record, or -1."""
        if not len(self.slots):
            return np.full(len(time), -1)
        key = joined_key([columns[name] for name in self.needs], len(time)).dictionary_encode()
        distinct = np.array([self._positions.get(text, -1) for text in key.dictionary.to_pylist()], np.int64)
        first_slot = distinct[key.indices.to_numpy()] * len(self.moments)
        records = np.searchsorted(self.slots, first_slot + np.searchsorted(self.moments, time, "right")) - 1
        moment = self.slots[records] - first_slot
        found: Bools = (first_slot >= 0) & (records >= 0) & (moment >= 0)
        if self.valid_for < np.inf:
            found &= time - self.moments[np.where(found, moment, 0)] < self.valid_for
        return np.where(found, records, -1)

    def updated(self, fresh: "Lookup") -> "Lookup":
        """With the records of a table that has the same columns. They replace those of the same key and time."""
        (key, known_from, columns), (new_key, new_from, new_columns) = self._records(), fresh._records()
        merged = Lookup.of(
            self.needs,
            pa.concat_arrays([key, new_key]),
            np.concatenate([known_from, new_from]),
            {name: pa.concat_arrays([column, new_columns[name]]) for name, column in columns.items()},
            self.gives,
        )
        return replace(merged, valid_for=self.valid_for, table=self.table)

    def _records(self) -> tuple[pa.Array, Floats, dict[str, pa.Array]]:
        key, moment = np.divmod(self.slots, max(len(self.moments), 1))
        columns = {name: values.take(np.arange(len(key))) for name, values in self.values.items()}
        return self.keys.take(key), self.moments[moment], columns

    @cached_property
    def _positions(self) -> dict[str, int]:
        """Arrow would hash all the keys again for every request."""
        return {text: position for position, text in enumerate(self.keys.to_pylist())}


@dataclass(frozen=True, eq=False)
class Match(Stored):
    """Whether a click's level is the one that its history leads one to expect."""

    name: str
    group: str
    needs: tuple[str, str]

    @property
    def gives(self) -> dict[str, str]:
        return {self.name: self.group}

    @property
    def numbers(self) -> tuple[str, ...]:
        return ()

    def derive(self, columns: Mapping[str, pa.Array], time: Floats) -> dict[str, pa.Array]:
        one, other = (columns[name] for name in self.needs)
        missing = pc.or_(pc.equal(one, _MISSING), pc.equal(other, _MISSING))
        return {self.name: pc.if_else(missing, _MISSING, pc.if_else(pc.equal(one, other), _YES, _NO))}


_MISSING, _YES, _NO = (pa.scalar(text) for text in ("", "yes", "no"))
