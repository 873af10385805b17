"""The connection to MLflow: a team's server, or the local store."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from cvrflow.components.errors import ServiceError
from cvrflow.infra.home import safe_name
from cvrflow.infra.services.environment import reason, team_address
from cvrflow.infra.services.mlflow_store import artifact_root, quiet_mlflow, tracking_uri
from cvrflow.infra.settings import Settings

if TYPE_CHECKING:
    from mlflow import MlflowClient

_DEFAULTS = {
    # MLflow's own retries would hold a command for minutes when its server is down.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


def connect(settings: Settings) -> "MlflowClient":
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    quiet_mlflow()
    from mlflow import MlflowClient

    uri = tracking_uri(settings)
    return MlflowClient(tracking_uri=uri, registry_uri=uri)


def experiment_id(client: "MlflowClient", settings: Settings, dataset: str) -> str:
    """The experiment that holds a dataset's studies, made if need be."""
    return experiment_named(client, settings, f"cvrflow/{dataset}")


def experiment_named(client: "MlflowClient", settings: Settings, name: str) -> str:
    with reaching_mlflow():
        if client.get_experiment_by_name(name) is None:
            root = artifact_root(settings)
            with tolerating("RESOURCE_ALREADY_EXISTS"):
                client.create_experiment(name, artifact_location=root and f"{root}/{safe_name(name)}")
        experiment = client.get_experiment_by_name(name)
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
    return str(experiment.experiment_id)


@contextmanager
def tolerating(error_code: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if getattr(error, "error_code", None) != error_code:
            raise


@contextmanager
def reaching_mlflow() -> Iterator[None]:
    """Turn MLflow's failures into one sentence, without any password that its address holds."""
    try:
        yield
    except Exception as error:
        if not (isinstance(error, sqlite3.Error) or type(error).__module__.startswith(("mlflow.", "sqlalchemy."))):
            raise
        team = team_address("mlflow")
        cause = reason(error, team or "").partition(" with exception ")[0][:300]
        remedy = "Check MLFLOW_TRACKING_URI and its credentials." if team else "It is the folder mlflow in the home."
        raise ServiceError(f"Cannot use the MLflow store: {cause}. {remedy}") from error
