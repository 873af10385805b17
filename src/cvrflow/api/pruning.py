"""Frees the home's disk. Nothing that a registered model rests on is touched."""

import time

from msgspec import Struct

from cvrflow.infra.services.environment import team_address
from cvrflow.infra.services.pruning import compact, prune_flow_runs
from cvrflow.infra.settings import Settings
from cvrflow.infra.store.pruning import old_files, remove, size
from cvrflow.registry.champions import Registry
from cvrflow.registry.pruning import delete_runs, old_runs, registered


class Pruned(Struct, frozen=True):
    removed: dict[str, int]  # how many of each kind
    bytes: int  # in a dry run, of the files alone
    dry_run: bool


def prune_home(settings: Settings, age: float, dry_run: bool) -> Pruned:
    removed = dict.fromkeys(["snapshots", "reports", "caches", "mlflow_runs", "prefect_runs"], 0)
    if not settings.home.exists():
        return Pruned(removed, 0, dry_run)
    before, registry = time.time() - age, Registry(settings)
    databases = [settings.home / "mlflow" / "mlflow.db", settings.home / "prefect" / "prefect.db"]
    stores = [*databases, settings.home / "mlflow" / "artifacts"]
    stored = sum(map(size, stores))

    # Files go first: on a full disk, they make the room that the databases need to shrink.
    needed = {(version.card.dataset, version.card.snapshot) for version in registered(registry)}
    freed = 0
    for kind, paths in old_files(settings.state, before, needed).items():
        removed[kind] = len(paths)
        freed += sum(map(size, paths))
        for path in [] if dry_run else paths:
            remove(path)

    runs = [] if team_address("mlflow") else old_runs(registry, before)
    removed["mlflow_runs"] = len(runs)
    if not dry_run:
        delete_runs(registry, runs)
    removed["prefect_runs"] = prune_flow_runs(settings, before, dry_run)
    for database in [] if dry_run else databases:
        compact(database)
    return Pruned(removed, freed + max(stored - sum(map(size, stores)), 0), dry_run)
