import asyncio

import pytest

from cvrflow.components.data.reading import Reading
from cvrflow.components.errors import InputError
from cvrflow.infra.dsp.client import DspClient, Reply
from cvrflow.infra.dsp.engine import Engine
from cvrflow.infra.dsp.settings import DspSettings
from tests.dsp import mock_dsp, redirects


def test_a_failed_store_ends_the_engine_even_if_a_request_misses_its_cancellation(monkeypatch):
    """A cancellation that coincides with a time-out is reported as the time-out."""
    missed = []

    async def events(self, stream, *_):
        if stream == "sales" and not missed:
            try:
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                missed.append(stream)
        return Reply(redirects(0, 5), None, False)

    def refuse(_):
        raise InputError("no store")

    async def run(url):
        engine = Engine(DspClient(DspSettings(url=url, requesters=1, totals="")), Reading(), refuse, {})
        running = asyncio.create_task(engine.run(None))
        await asyncio.wait([running], timeout=20)
        running.result()

    monkeypatch.setattr(DspClient, "events", events)
    with mock_dsp() as dsp, pytest.raises(InputError, match="no store"):
        asyncio.run(run(dsp.url))
    assert missed
