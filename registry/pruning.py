"""Deletes the local store's old MLflow runs, and knows what registered models still need."""

import shutil
from functools import partial
from pathlib import Path
from typing import Any

from cvrflow.infra.services.mlflow_store import local_artifacts
from cvrflow.registry.champions import Registry
from cvrflow.registry.client import reaching_mlflow
from cvrflow.registry.entries import Version
from cvrflow.registry.readers import every

_PARENT = "mlflow.parentRunId"


def registered(registry: Registry) -> list[Version]:
    return [version for entry in registry.entries() for version in registry.versions(entry) if version.is_ours]


def old_runs(registry: Registry, before: float) -> list[Any]:
    """cvrflow's runs from before that time, less each dataset's newest study and all that a model rests on."""
    from mlflow.entities import ViewType

    client = registry.client
    needed = {version.run_id for version in every(client.search_model_versions, "")}
    needed |= {version.card.study_run for version in registered(registry)}
    old = []
    for experiment in every(client.search_experiments, "name LIKE 'cvrflow%'"):
        search = partial(client.search_runs, [experiment.experiment_id], run_view_type=ViewType.ALL)
        # Newest first. Only their descriptions are kept, since a study's metrics take memory.
        runs = [(run.info, run.data.tags.get(_PARENT) or run.info.run_id) for run in every(search, "")]
        recent = {study for info, study in runs if (info.end_time or info.start_time) >= before * 1000}
        kept = needed | recent | {study for _, study in runs[:1]}
        old += [info for info, study in runs if study not in kept and info.run_id not in needed]
    return old


def delete_runs(registry: Registry, runs: list[Any]) -> None:
    """For good, as `mlflow gc` does."""
    from mlflow.utils.file_utils import local_file_uri_to_path

    root = local_artifacts(registry.settings.state)
    for run in runs:
        files = Path(local_file_uri_to_path(run.artifact_uri)).parent
        if files.is_relative_to(root) and files.name == run.run_id:
            shutil.rmtree(files, ignore_errors=True)
        with reaching_mlflow():
            registry.client._tracking_client.store._hard_delete_run(run.run_id)
