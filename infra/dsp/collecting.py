"""One collection, from the settings to the counts."""

import asyncio
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

from cvrflow.components.durations import seconds
from cvrflow.components.errors import InputError
from cvrflow.infra.dsp.client import DspClient, token_of
from cvrflow.infra.dsp.engine import Engine
from cvrflow.infra.dsp.recording import Collected
from cvrflow.infra.dsp.settings import STREAMS, Stream
from cvrflow.infra.mongo.documents import Description
from cvrflow.infra.mongo.store import EventStore, connected
from cvrflow.infra.progress import bar
from cvrflow.infra.settings import DSP_DATASET, SIMULATED_DATASET, Settings


def collect(
    uri: str,
    settings: Settings,
    dataset: str | None = None,
    *,
    reset_cursor: bool = False,
    expected: int | None = None,
    until_interrupted: bool = False,
) -> Collected:
    """Collect for `dsp.seconds`, or without end. Given the `expected` clicks, stop when the pages run out.

    With `until_interrupted`, Ctrl-C is a normal end.
    """
    dsp, dataset = settings.dsp, dataset or settings.dataset
    client = DspClient(dsp, token_of(dsp), settings.config.parent if settings.config else Path())
    if dsp.cursor:  # the saved cursor is needed before any reply can say whether the DSP is simulated
        dataset = dataset or DSP_DATASET
    with connected(uri) as mongo:

        def store_of(name: str) -> EventStore:
            return EventStore(mongo, name, settings.store, seconds(dsp.patience))

        def open_store(simulated: bool) -> EventStore:
            store = store_of(dataset or (SIMULATED_DATASET if simulated else DSP_DATASET))
            _prepare(store, settings, simulated)
            return store

        cursors = _cursors(store_of(dataset), client, reset_cursor) if dataset else {}
        engine = Engine(client, settings.reading, open_store, cursors)
        # In a thread of its own, so that signals and a notebook's event loop leave it alone.
        with ThreadPoolExecutor(1) as thread:
            outcome = thread.submit(asyncio.run, engine.run(dsp.seconds, drain=expected is not None))
            try:
                _show_rates(engine, outcome, expected)
            except KeyboardInterrupt:
                if not until_interrupted:
                    raise
            finally:
                engine.stop.set()
                if engine.store:
                    engine.store.abandoned.set()
            return outcome.result()


def _prepare(store: EventStore, settings: Settings, simulated: bool) -> None:
    names = settings.dsp.fields
    proposal = Description(
        name=store.dataset,
        simulated=simulated,
        target=settings.target or "sale",
        time=names.click_time,
        traffic=names.traffic or None,
        sale_time=names.sale_time or None,
        id=names.click_id,
    )
    found = store.prepare(proposal)
    if not (found.id and found.time) or found.traffic != proposal.traffic:
        raise InputError(
            f'Dataset "{store.dataset}" was imported from files without a click id or a time, or with another '
            "traffic column than the DSP's. Name another with --dataset."
        )


def _cursors(store: EventStore, client: DspClient, reset: bool) -> dict[Stream, str | None]:
    if not client.dsp.cursor:
        return {}
    if reset:
        store.reset_cursors()
    saved = {stream: store.bookmark(client.path(stream)) for stream in STREAMS}
    return {stream: mark.cursor if mark else client.dsp.cursor.start for stream, mark in saved.items()}


def _show_rates(engine: Engine, outcome: Future[Collected], expected: int | None) -> None:
    counts, began = engine.collected, time.monotonic()
    total = expected or engine.dsp.seconds
    with bar("Collecting", total) as update:
        while not outcome.done():
            wait([outcome], 0.25)
            elapsed = time.monotonic() - began
            update(
                completed=counts.redirects if expected else elapsed,
                description=f"{'Simulated: ' * counts.simulated}{counts.redirects:,} redirects "
                f"({counts.redirects / elapsed:,.0f}/s), {counts.sales:,} sales ({counts.sales / elapsed:,.0f}/s)",
            )
        if not outcome.exception():
            update(completed=total)
