"""Frees the home's disk. Nothing that a registered model rests on is touched."""

import shutil
import time
from contextlib import ExitStack

from msgspec import Struct

from cvrflow.flows.run import one_at_a_time
from cvrflow.infra.services.environment import team_address
from cvrflow.infra.services.pruning import compact, prune_flow_runs
from cvrflow.infra.settings import Settings
from cvrflow.infra.store.pruning import old_files, size
from cvrflow.infra.store.snapshots import dataset_schemas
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
    freed = 0
    datasets = sorted(dataset_schemas(settings.state))
    with ExitStack() as stack:
        for dataset in datasets:  # a study under way uses the cache, and is about to register a model
            stack.enter_context(one_at_a_time(settings, dataset))
        needed = {(version.card.dataset, version.card.snapshot) for version in registered(registry)}
        for kind, folders in old_files(settings.state, datasets, before, needed).items():
            removed[kind] = len(folders)
            freed += sum(map(size, folders))
            for folder in [] if dry_run else folders:
                shutil.rmtree(folder)
        runs = [] if team_address("mlflow") else old_runs(registry, before)
        removed["mlflow_runs"] = len(runs)
        if not dry_run:
            delete_runs(registry, runs)
    removed["prefect_runs"] = prune_flow_runs(settings, before, dry_run)
    for database in [] if dry_run else databases:
        compact(database)
    return Pruned(removed, freed + max(stored - sum(map(size, stores)), 0), dry_run)
