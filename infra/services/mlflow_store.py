"""Where MLflow keeps runs and models. Clients write straight to the local store; its server is only the UI."""

import json
import logging
import sqlite3
from contextlib import closing
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from cvrflow.components.errors import ServiceError
from cvrflow.infra.home import Home, replacing
from cvrflow.infra.progress import log
from cvrflow.infra.services.environment import environment, public, reason, team_address

if TYPE_CHECKING:
    from cvrflow.infra.settings import Settings

# Where MLflow stores absolute paths.
_PATH_COLUMNS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "logged_models": ["artifact_location"],
    "model_versions": ["source", "storage_location"],
}


def tracking_uri(settings: "Settings") -> str:
    """The team's store, checked; or the local one, ready to use. It may hold a password."""
    if team := team_address("mlflow"):
        return _checked(team)
    return local_store(settings.state)


def artifact_root(settings: "Settings") -> str | None:
    """Where new experiments put their files; None when a team's server decides."""
    team = team_address("mlflow")
    return None if team and not _is_database(team) else local_artifacts(settings.state).as_uri()


def local_artifacts(home: Home) -> Path:
    return home.folder("mlflow", "artifacts")


def local_store(home: Home) -> str:
    """Creates the store once, and brings it up to date after the home has moved or MLflow was upgraded."""
    database = home.folder("mlflow") / "mlflow.db"
    uri, stamp = f"sqlite:///{database}", database.with_name("store.json")
    wanted = {"mlflow": version("mlflow"), "artifacts": str(local_artifacts(home))}
    with home.lock("mlflow-store"):
        found = json.loads(stamp.read_text()) if stamp.exists() and database.exists() else wanted
        if not database.exists():
            with replacing(database) as partial:
                _migrate(partial)
        if found["mlflow"] != wanted["mlflow"]:
            _migrate(database)
        if found["artifacts"] != wanted["artifacts"]:
            _relocate(database, Path(found["artifacts"]), Path(wanted["artifacts"]))
        if found != wanted or not stamp.exists():
            with replacing(stamp) as partial:
                partial.write_text(json.dumps(wanted))
    return uri


def quiet_mlflow() -> None:
    """Import MLflow, with its log off unless cvrflow's is at DEBUG."""
    import mlflow  # noqa: F401  (sets its loggers' levels as it is imported)

    if not log.isEnabledFor(logging.DEBUG):
        for name in ("mlflow", "alembic"):
            logging.getLogger(name).setLevel(logging.CRITICAL)


def _migrate(database: Path) -> None:
    quiet_mlflow()
    from mlflow.store.db.utils import _initialize_tables, _upgrade_db
    from sqlalchemy import create_engine

    engine = create_engine(f"sqlite:///{database}")
    try:
        (_upgrade_db if database.exists() else _initialize_tables)(engine)
    finally:
        engine.dispose()


def _relocate(database: Path, old: Path, new: Path) -> None:
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        for table, columns in _PATH_COLUMNS.items():
            for column in columns:
                connection.executemany(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column}, 1, length(:old)) = :old",
                    [{"old": old.as_uri(), "new": new.as_uri()}, {"old": str(old), "new": str(new)}],
                )


def _is_database(uri: str) -> bool:
    return uri.startswith(("postgresql", "mysql", "mssql", "sqlite"))


@cache
def _checked(uri: str) -> str:
    check_team_mlflow(uri)
    return uri


def check_team_mlflow(uri: str) -> None:
    """Fail at once, where MLflow's client would retry for minutes."""
    quiet_mlflow()
    from mlflow import MlflowClient
    from sqlalchemy import NullPool, create_engine

    try:
        if _is_database(uri):
            create_engine(uri, poolclass=NullPool).connect().close()
        with environment({"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "30"}):
            MlflowClient(uri, uri).search_experiments(max_results=1)
    except Exception as error:
        driver = " PostgreSQL needs `pip install psycopg2-binary`." if isinstance(error, ImportError) else ""
        raise ServiceError(
            f"Cannot use MLflow at {public(uri)}: {reason(error, uri)}.{driver} "
            "Check MLFLOW_TRACKING_URI, or unset it to use a local store."
        ) from None
