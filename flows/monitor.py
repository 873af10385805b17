"""Measure the champions on the clicks since their training, and raise an event when they drift."""

from prefect import flow

from cvrflow.components.study.monitoring import Health, check_health
from cvrflow.components.study.refitting import first_unseen
from cvrflow.components.study.traffic import Traffic
from cvrflow.components.study.windows import Window
from cvrflow.flows.promote import emit_about
from cvrflow.flows.tasks import opaque, uncached_task
from cvrflow.infra.progress import log
from cvrflow.infra.settings import Settings
from cvrflow.infra.sources import Clicks, current
from cvrflow.infra.store.reports import load_health, save_health
from cvrflow.registry.champions import Registry
from cvrflow.registry.entries import Version

DRIFT = "cvrflow.drift.detected"
_MOST_ROWS = 2_000_000  # the newest, where a champion has sat for long


def monitor(settings: Settings, stored: bool = False, clicks: Clicks | None = None) -> tuple[str, dict[str, Health]]:
    """The dataset, and the health of each of its champions."""

    @flow(name="monitor")
    def monitor_champions() -> tuple[str, dict[str, Health]]:
        data, registry, health = clicks or current(settings, stored), Registry(settings), {}
        before = load_health(settings.state, data.dataset)
        for name, (traffic,) in data.traffic(settings).items():
            champion = registry.champion(data.dataset, name)
            if champion and not champion.is_ours:
                log.warning("%s was not registered by cvrflow, so it is not measured.", champion)
            elif champion:
                health[name] = measure(opaque(registry), opaque(champion), opaque(traffic.as_for(champion.card)))
                if health[name].alarms and not _alarmed_before(health[name], before.get(name)):
                    details = {"version": champion.number, "signals": list(health[name].alarms)}
                    emit_about(DRIFT, champion.name, data.dataset, name, details)
        save_health(settings.state, data.dataset, health)
        return data.dataset, health

    return monitor_champions()


@uncached_task("measure the champion")
def measure(registry: Registry, champion: Version, traffic: Traffic) -> Health:
    rows = traffic.rows
    since = Window(max(first_unseen(traffic, champion.card), len(rows) - _MOST_ROWS), len(rows))
    fresh = since.test(rows, traffic.observed_until)
    return check_health(champion.name, champion.number, registry.load(champion), champion.card, fresh)


def _alarmed_before(now: Health, before: Health | None) -> bool:
    """One drift is one event, however often it is seen."""
    return before is not None and before.version == now.version and set(now.alarms) <= set(before.alarms)
