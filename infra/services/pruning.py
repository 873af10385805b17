"""Deletes the local Prefect server's old flow runs, and gives a database's free pages back to the disk."""

import sqlite3
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from cvrflow.infra.services.environment import team_address
from cvrflow.infra.services.session import running
from cvrflow.infra.settings import Settings


def prune_flow_runs(settings: Settings, before: float, dry_run: bool) -> int:
    """Those that ended before that time, with their task runs and logs. A team's server is the team's to prune."""
    if team_address("prefect") or not (settings.home / "prefect" / "prefect.db").exists():
        return 0
    with running(settings, "prefect"):
        from prefect import get_client

        from cvrflow.infra.services.journal import FINISHED

        due = {"before_": datetime.fromtimestamp(max(before, 0), UTC).isoformat()}
        query = {"flow_runs": {"expected_start_time": due, "state": FINISHED}}
        delete: Any = "/flow_runs/bulk_delete"  # missing from the client's list of routes
        with get_client(sync_client=True) as client:
            count = int(client.request("POST", "/flow_runs/count", json=query).json())
            while not dry_run and client.request("POST", delete, json=query).json()["deleted"]:
                pass
    return count


def compact(database: Path) -> None:
    """Skipped when the database is busy or the disk has no room to do it; its free pages are reused anyway."""
    with (
        suppress(sqlite3.OperationalError),
        closing(sqlite3.connect(f"{database.as_uri()}?mode=rw", uri=True)) as connection,
    ):
        connection.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
