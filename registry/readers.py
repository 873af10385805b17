"""Reading the registry. Nothing is cached, so an alias that moves in MLflow's UI shows at once."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cvrflow.registry.client import reaching_mlflow, tolerating
from cvrflow.registry.entries import TRAFFIC_TAG, Entry, Version

if TYPE_CHECKING:
    from mlflow import MlflowClient


@dataclass(frozen=True)
class ClientReader:
    """Any MLflow, through its client."""

    client: "MlflowClient"

    def entries(self) -> list[Entry]:
        return [
            Entry(model.name, dict(model.tags), {alias: int(number) for alias, number in model.aliases.items()})
            for model in every(self.client.search_registered_models, f"tags.`{TRAFFIC_TAG}` LIKE '%'")
        ]

    def versions(self, name: str, number: int | None = None) -> list[Version]:
        found = []
        if number is None:
            # Names come from `model_name`, so they hold no quote.
            found = list(every(self.client.search_model_versions, f"name = '{name}'"))
        else:
            with reaching_mlflow(), tolerating("RESOURCE_DOES_NOT_EXIST"):
                found = [self.client.get_model_version(name, str(number))]
        versions = (Version(name, int(item.version), item.creation_timestamp / 1000, dict(item.tags)) for item in found)
        return sorted(versions, key=lambda version: version.number)


@dataclass(frozen=True)
class FileReader:
    """The local store, read directly: importing MLflow and opening it would take longer than most scoring jobs."""

    path: Path

    def entries(self) -> list[Entry]:
        tags: dict[str, dict[str, str]] = defaultdict(dict)
        aliases: dict[str, dict[str, int]] = defaultdict(dict)
        with self._reading() as store:
            for name, key, value in store.execute("SELECT name, key, value FROM registered_model_tags ORDER BY name"):
                tags[name][key] = value
            for name, alias, number in store.execute("SELECT name, alias, version FROM registered_model_aliases"):
                aliases[name][alias] = number
        return [Entry(name, own, aliases[name]) for name, own in tags.items() if TRAFFIC_TAG in own]

    def versions(self, name: str, number: int | None = None) -> list[Version]:
        tags: dict[int, dict[str, str]] = defaultdict(dict)
        where = "WHERE name = :name" + ("" if number is None else " AND version = :number")
        values = {"name": name, "number": number}
        with self._reading() as store:
            for own, key, value in store.execute(f"SELECT version, key, value FROM model_version_tags {where}", values):
                tags[own][key] = value
            found = store.execute(
                f"SELECT version, creation_time FROM model_versions {where} "
                "AND current_stage != 'Deleted_Internal' ORDER BY version",
                values,
            )
            return [Version(name, own, created / 1000, tags[own]) for own, created in found]

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        # Not read-only, so that SQLite can undo the half-written change of a process that was killed.
        with reaching_mlflow(), closing(sqlite3.connect(f"{self.path.as_uri()}?mode=rw", 30, uri=True)) as store:
            store.execute("BEGIN")
            yield store


def every(search: Callable[..., Any], condition: str) -> Iterator[Any]:
    token = None
    while True:
        with reaching_mlflow():
            page = search(filter_string=condition, max_results=1000, page_token=token)
        yield from page
        if not (token := page.token):
            return
