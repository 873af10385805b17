"""The MLflow UI over the local store, behind the home's password."""

import os
import secrets
from pathlib import Path
from typing import Any

from cvrflow.infra.home import Home
from cvrflow.infra.services.local import USER, Launch, WebServer, password
from cvrflow.infra.services.mlflow_store import local_artifacts, local_store

_AUTH_CONFIG = """[mlflow]
default_permission = NO_PERMISSIONS
database_uri = sqlite:///{database}
auth_cache_ttl_seconds = 60
"""


class MlflowServer(WebServer):
    name = "mlflow"
    title = "The MLflow server"
    health = "/health"

    def prepare(self) -> Launch:
        # The only account is made anew, so it always has the password that is in the file.
        accounts, config = self.station.folder / "accounts.db", self.station.folder / "auth.ini"
        accounts.unlink(missing_ok=True)
        config.write_text(_AUTH_CONFIG.format(database=str(accounts).replace("%", "%%")))
        variables = {
            "CVRFLOW_HOME": str(self.home.path),
            "MLFLOW_AUTH_CONFIG_PATH": str(config),
            "MLFLOW_AUTH_ADMIN_USERNAME": USER,
            "MLFLOW_AUTH_ADMIN_PASSWORD": password(self.home),
            "MLFLOW_FLASK_SERVER_SECRET_KEY": secrets.token_hex(32),
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            "MLFLOW_ENABLE_AI_GATEWAY": "false",
        }
        return self.launch(f"{__name__}:application", variables)


def application() -> Any:
    """What `mlflow server --app-name basic-auth` serves, without its second process of 250 MB."""
    home = Home(Path(os.environ["CVRFLOW_HOME"]))
    # MLflow's server reads these as it is imported.
    os.environ.update(_MLFLOW_SERVER_ARTIFACT_ROOT=local_artifacts(home).as_uri(), _MLFLOW_SGI_NAME="uvicorn")
    store = local_store(home)
    os.environ.update(_MLFLOW_SERVER_FILE_STORE=store, _MLFLOW_SERVER_REGISTRY_STORE=store)
    from mlflow.server.auth import create_app

    return create_app()
