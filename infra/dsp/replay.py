"""Any log as a DSP's timeline: each row is a redirect at its time, and a sale at its sale time."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import overload
from zlib import crc32

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cvrflow.components.arrays import Floats, Indices
from cvrflow.components.data.building import click_times
from cvrflow.components.data.columns import coded
from cvrflow.components.data.labels import parse_labels
from cvrflow.components.data.schema import ALL_TRAFFIC
from cvrflow.components.data.values import levels
from cvrflow.components.errors import InputError
from cvrflow.infra.dsp.settings import Stream
from cvrflow.infra.dsp.timeline import Block, as_json, iso_times
from cvrflow.infra.dsp.world import Scenario
from cvrflow.infra.files.read import located
from cvrflow.infra.files.source import open_log
from cvrflow.infra.mongo.exports import sale_times
from cvrflow.infra.settings import Settings


class _Events(Sequence[bytes]):
    """Rows that become JSON only when they are asked for."""

    def __init__(self, table: pa.Table, rows: Indices) -> None:
        self.table, self.rows = table, rows

    def __len__(self) -> int:
        return len(self.rows)

    @overload
    def __getitem__(self, index: int) -> bytes: ...
    @overload
    def __getitem__(self, index: slice) -> list[bytes]: ...
    def __getitem__(self, index: int | slice) -> bytes | list[bytes]:
        part = self.table.take(np.atleast_1d(self.rows[index]))
        events = as_json({name: part[name].to_numpy().tolist() for name in part.column_names})
        return events if isinstance(index, slice) else events[0]


class Replay:
    """Of the scenario, only the seed, the shares and the drift apply. Drift swaps each attribute's levels around."""

    def __init__(self, path: Path, settings: Settings, scenario: Scenario) -> None:
        log = open_log([path], settings)
        table, schema, rng = log.table, log.schema, np.random.default_rng(scenario.seed)
        if not len(table):
            raise InputError(f"{path} has no rows to replay.")
        with located(table, settings.reading):
            label = parse_labels(table[schema.target], schema.target, schema.positive)
            time = click_times(table, schema, schema.reading) + (0 if schema.time else scenario.start)
            sale_time = np.fmax(time, sale_times(table, schema, label))
        self.name = f"log{crc32(time.tobytes()):08x}"
        self.start = float(time.min())
        self.clicks_per_second = len(time) / max(float(time.max()) - self.start, 1)

        numbered = pa.array(np.char.add(f"{self.name}-", np.arange(len(table)).astype(str)))
        columns = {
            "click_id": levels(table[schema.id]) if schema.id else numbered,
            "click_time": iso_times(time),
            "traffic": levels(table[schema.traffic]) if schema.traffic else pa.repeat(ALL_TRAFFIC, len(table)),
        }
        drifted = time - self.start >= scenario.drift_after
        for name in schema.features:
            names, codes = coded(table[name])
            if math.isfinite(scenario.drift_after):
                codes = np.where(drifted, rng.permutation(len(names))[codes], codes)
            columns.setdefault(name, names.take(codes))
        traffic = np.asarray(columns["traffic"].to_numpy(zero_copy_only=False), str)

        self._blocks: dict[Stream, Block] = {}
        self._happened: dict[Stream, tuple[Floats, NDArray[np.str_]]] = {}
        streams: list[tuple[Stream, Indices, Floats, float, dict[str, pa.Array]]] = [
            ("redirects", np.arange(len(table)), time, scenario.click_share, {}),
            ("sales", np.flatnonzero(label), sale_time, scenario.sale_share, {"sale_time": iso_times(sale_time)}),
        ]
        for stream, rows, times, share, more in streams:
            rows = rows[np.argsort(times[rows], kind="stable")]
            self._happened[stream] = times[rows], traffic[rows]
            rows = rows[rng.random(len(rows)) < share]
            self._blocks[stream] = Block(times[rows], _Events(pa.table(columns | more), rows))

    def index(self, now: float) -> int:
        return 0

    def block(self, stream: Stream, index: int) -> Block:
        return self._blocks[stream]

    def happened(self, stream: Stream, index: int) -> tuple[Floats, NDArray[np.str_]]:
        return self._happened[stream]
