"""The Prefect worker that runs the deployments, each in a process of its own."""

import sys
from pathlib import Path
from uuid import uuid4

from cvrflow.infra.home import Home
from cvrflow.infra.services.local import Launch, LocalServer

POOL = "cvrflow"


class Worker(LocalServer):
    """Its address is its name in the pool. Start it inside a session with Prefect, whose variables it inherits."""

    name = "worker"
    title = "The Prefect worker"

    def __init__(self, home: Home, config: Path | None = None) -> None:
        super().__init__(home)
        self.config = str(config or "")

    def prepare(self) -> Launch:
        (self.station.folder / "config").write_text(self.config)
        name = f"cvrflow-{uuid4().hex[:8]}"
        options = f"--pool {POOL} --name {name} --type process --install-policy never --prefetch-seconds 0"
        variables = {
            "CVRFLOW_HOME": str(self.home.path),
            "CVRFLOW_CONFIG": self.config or None,
            "PREFECT_WORKER_QUERY_SECONDS": "2",
            "PYTHONUNBUFFERED": "1",
        }
        return Launch(name, [sys.executable, "-m", "prefect", "worker", "start", *options.split()], variables)

    def answers(self) -> bool:
        from prefect import get_client

        with get_client(sync_client=True) as client:
            return any(worker.name == self.address for worker in client.read_workers_for_work_pool(POOL))

    def has_another_config(self) -> bool:
        return self.station.is_kept() and (self.station.folder / "config").read_text() != self.config
