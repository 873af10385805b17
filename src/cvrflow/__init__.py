"""Predict which ad clicks end in a sale."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cvrflow.api.estimator import ConversionClassifier
    from cvrflow.api.scoring import load
    from cvrflow.api.studies import backtest, run, study

__version__ = "0.1.0"
__all__ = ["ConversionClassifier", "backtest", "load", "run", "study"]

_MODULES = {
    "ConversionClassifier": "estimator",
    "backtest": "studies",
    "load": "scoring",
    "run": "studies",
    "study": "studies",
}

# Prefect and MLflow start their telemetry while they are imported, so this comes before everything else.
os.environ.update(
    DO_NOT_TRACK="1",
    GX_ANALYTICS_ENABLED="false",
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS="false",
)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'cvrflow' has no attribute {name!r}")
    return getattr(import_module(f"cvrflow.api.{_MODULES[name]}"), name)
