import os
from pathlib import Path

import pytest

import cvrflow  # noqa: F401  (switches telemetry off before any test imports Prefect or MLflow)

pytest_plugins = ["tests.servers"]

SHARED = Path(__file__).resolve().parents[2] / "shared"
DATA = Path(os.environ.get("CVRFLOW_TEST_DATA", SHARED / "data"))


def _outside(folder):
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{folder} is absent; see CVRFLOW_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def real_logs():
    """The folder of public click logs, which may not be redistributed."""
    return _outside(DATA)


@pytest.fixture(scope="session")
def reference():
    """The folder of outputs from the original R and Java tools."""
    return _outside(DATA.parent / "reference")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test works in its own folder, with its own home and none of the developer's servers."""
    for name in list(os.environ):
        if name.startswith("CVRFLOW_") or name in ("MLFLOW_TRACKING_URI", "PREFECT_API_URL"):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CVRFLOW_HOME", str(tmp_path / ".cvrflow"))
    return tmp_path / ".cvrflow"
