import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pymongo import MongoClient

from cvrflow.infra.dsp import collecting
from cvrflow.infra.mongo.snapshots import snapshot_from_store
from cvrflow.infra.settings import load_settings


@pytest.fixture
def mongo(mongo_server):
    with MongoClient(mongo_server) as client:
        yield client


@pytest.fixture
def collect(mongo_server, monkeypatch):
    """Collects until `until(counts)` holds, or else until the replies bring nothing new, however busy the machine."""
    engines = {}

    def watch(engine, outcome, _):
        done, deadline = engines[engine.dsp.url], time.monotonic() + 120
        while not (outcome.done() or done(engine)):
            assert time.monotonic() < deadline, engine.collected
            time.sleep(0.01)

    def is_idle(engine):
        return all(source.pause > 0.1 for source in engine._sources.values())

    def run(url, dataset=None, until=None, flags=None, reset_cursor=False, **dsp):
        engines[url] = (lambda engine: until(engine.collected)) if until else is_idle
        settings = load_settings(dsp={"url": url, **dsp}, **(flags or {}))
        return collecting.collect(mongo_server, settings, dataset, reset_cursor=reset_cursor)

    monkeypatch.setattr(collecting, "_show_rates", watch)
    return run


@pytest.fixture
def snapshot(mongo_server):
    def build(dataset="dsp", since=None, until=None, store=None, **flags):
        store = (store or {}) | {"since": since, "until": until}
        return snapshot_from_store(mongo_server, dataset, load_settings(store=store, **flags))

    return build


@pytest.fixture
def at_once():
    def run(*actions):
        with ThreadPoolExecutor(len(actions)) as pool:
            return [future.result() for future in [pool.submit(action) for action in actions]]

    return run
