"""How the champions do on the clicks since their training."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from cvrflow.infra.settings import load_settings


def monitor(
    paths: Sequence[Path] = (), stored: bool = False, config: str | None = None, **options: Any
) -> dict[str, Any]:
    """On these files, or else the config's, or else the stored events."""
    from cvrflow.infra.services.session import running, starting
    from cvrflow.infra.sources import current, from_files, refuse_both
    from cvrflow.infra.store.reports import latest_report, reported_datasets
    from cvrflow.registry.champions import Registry

    refuse_both(bool(paths), stored)
    settings = load_settings(config, **options)
    settings = msgspec.structs.replace(settings, dataset=Registry(settings).only_dataset(settings.dataset))
    with starting(settings, "prefect"):
        clicks = from_files(list(paths), settings) if paths else current(settings, stored)
        with running(settings, "prefect"):
            from cvrflow.flows.monitor import monitor as monitor_flow

            dataset, health = monitor_flow(settings, clicks=clicks)
    traffic = {
        name: msgspec.to_builtins(own.figures)
        | {"model": own.model, "version": own.version, "unseen": own.unseen, "drift": list(own.alarms)}
        | {"study_auc": own.study_auc}
        for name, own in health.items()
    }
    report = str(latest_report(settings.state, dataset)) if dataset in reported_datasets(settings.state) else None
    return {
        "dataset": dataset,
        "drift": any(own.alarms for own in health.values()),
        "traffic": traffic,
        "report": report,
    }
