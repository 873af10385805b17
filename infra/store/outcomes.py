"""Every finished window of every recipe, so that no fit is ever repeated."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from threading import Lock

import msgspec

from cvrflow import __version__
from cvrflow.components.model.recipe import Recipe, digest
from cvrflow.components.study.cells import Track
from cvrflow.components.study.evaluate import Failure, Outcome
from cvrflow.components.study.windows import Window
from cvrflow.infra.home import Home

_DECODER = msgspec.msgpack.Decoder(Outcome | Failure)


def outcome_key(track: Track, window: Window, recipe: Recipe, seed: int) -> str:
    """Everything that the outcome depends on. Another release computes it afresh."""
    code = [_code_stamp(part.name) for part in (recipe.balancer, recipe.learner) if "." in part.name]
    return digest(__version__, code, track.traffic.digest, track.calibrated, window, recipe, seed)


class OutcomeStore:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._lock = Lock()

    def get(self, key: str) -> Outcome | Failure | None:
        with self._lock:
            found = self._connection.execute("SELECT outcome FROM outcomes WHERE key = ?", (key,)).fetchone()
        return _DECODER.decode(found[0]) if found else None

    def put(self, outcomes: Mapping[str, Outcome | Failure]) -> None:
        lasting = [
            (key, msgspec.msgpack.encode(outcome))
            for key, outcome in outcomes.items()
            if isinstance(outcome, Outcome) or outcome.lasting
        ]
        with self._lock, self._connection:
            self._connection.executemany("INSERT OR REPLACE INTO outcomes VALUES (?, ?)", lasting)


@contextmanager
def open_outcomes(home: Home, dataset: str) -> Iterator[OutcomeStore]:
    path = home.dataset(dataset, "cache") / "outcomes.db"
    with closing(sqlite3.connect(path, timeout=60, check_same_thread=False)) as connection:
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS outcomes (key TEXT PRIMARY KEY, outcome BLOB NOT NULL)"
        )
        yield OutcomeStore(connection)


def _code_stamp(import_path: str) -> int:
    """Editing a class of one's own must not bring back its old results."""
    try:
        spec = find_spec(import_path.rpartition(".")[0])
    except ImportError:  # the fit will say so
        return 0
    return Path(spec.origin).stat().st_mtime_ns if spec and spec.has_location and spec.origin else 0
