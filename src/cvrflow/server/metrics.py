"""Prometheus metrics. With several workers, a scrape gives the counts of all of them."""

import os
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from cvrflow.registry.follower import Follower
from cvrflow.server.answers import health

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.1, 1.0)


class Metrics:
    def __init__(self, follower: Follower) -> None:
        self._registry = CollectorRegistry()
        self._registry.register(_Champions(follower))
        shared = SHARED_FOLDER in os.environ
        if shared:
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]
        own = None if shared else self._registry
        self._requests = Counter("cvrflow_requests", "Requests answered.", ["path", "status"], registry=own)
        self._seconds = Histogram(
            "cvrflow_request_seconds", "Time to answer a request.", ["path"], buckets=_BUCKETS, registry=own
        )
        self._series: dict[tuple[str, int], tuple[Counter, Histogram]] = {}

    def observe(self, path: str, status: int, seconds: float) -> None:
        if (path, status) not in self._series:
            self._series[path, status] = self._requests.labels(path, status), self._seconds.labels(path)
        requests, histogram = self._series[path, status]
        requests.inc()
        histogram.observe(seconds)

    def text(self) -> bytes:
        return generate_latest(self._registry)


class _Champions(Collector):
    def __init__(self, follower: Follower) -> None:
        self._follower = follower

    def collect(self) -> Iterator[GaugeMetricFamily]:
        state, labels = health(self._follower), ["traffic", "model"]
        version = GaugeMetricFamily("cvrflow_model_version", "The version that serves; 0 is a base rate.", None, labels)
        age = GaugeMetricFamily("cvrflow_model_age_seconds", "Time since that version was registered.", None, labels)
        for traffic, champion in state.champions.items():
            version.add_metric([traffic, champion.model], champion.version)
            if champion.age_seconds is not None:
                age.add_metric([traffic, champion.model], champion.age_seconds)
        yield from (version, age)
        yield GaugeMetricFamily("cvrflow_registry_up", "Whether the registry answers.", state.registry == "up")
        yield GaugeMetricFamily("cvrflow_degraded", "Whether /health reports a problem.", state.status != "ok")
