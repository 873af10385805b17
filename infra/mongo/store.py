"""One dataset's database. Every write can be repeated, so a retry or a second writer does no harm."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from threading import Event
from typing import Any, TypeVar

import msgspec
from pymongo import MongoClient, WriteConcern
from pymongo.collection import Collection
from pymongo.errors import BulkWriteError, ConnectionFailure, DuplicateKeyError, OperationFailure, PyMongoError
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_delay, stop_when_event_set
from tenacity import wait_exponential as back_off

from cvrflow.components.durations import seconds
from cvrflow.components.errors import InputError, ServiceError
from cvrflow.components.model.state import check_format
from cvrflow.infra.dsp.settings import STREAMS, Stream
from cvrflow.infra.mongo.documents import FORMAT, Bookmark, Description, Document, Period
from cvrflow.infra.mongo.settings import StoreSettings
from cvrflow.infra.progress import log
from cvrflow.infra.settings import DEMO_DATASET

Result = TypeVar("Result")

BY_TIME = [("time", 1), ("received", 1)]
_EPOCH = datetime(1970, 1, 1)
_DUPLICATE = 11000
_RESTARTING = {91, 189, 11600, 11602, 43, 175, 237}  # shutting down, stepping down, or the query died with it
_EXPIRING = (*STREAMS, "event_log", "quarantine")


def as_date(milliseconds: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=milliseconds)


@contextmanager
def connected(uri: str) -> Iterator[MongoClient[Document]]:
    try:
        with MongoClient[Document](uri, serverSelectionTimeoutMS=3000, socketTimeoutMS=300_000) as client:
            yield client
    except PyMongoError as error:
        raise ServiceError(f"MongoDB failed: {_reason(error)}. What was stored is safe; run this again.") from error


def database_name(prefix: str, dataset: str) -> str:
    """MongoDB's names are short, and may not differ by letter case alone.

    >>> database_name("cvrflow", "shop"), database_name("cvrflow", "Shop/2")
    ('cvrflow_shop', 'cvrflow_shop-2_ec3f8d5d')
    """
    if re.fullmatch(r"[a-z0-9-]{1,36}", dataset):
        return f"{prefix}_{dataset}"
    readable = "-".join(re.findall(r"[a-z0-9]+", dataset.lower()))[:36]
    return f"{prefix}_{readable}_{sha256(dataset.encode()).hexdigest()[:8]}"


def stored_datasets(client: MongoClient[Document], settings: StoreSettings) -> list[Description]:
    names = (name for name in client.list_database_names() if name.startswith(f"{settings.prefix}_"))
    return [_read(found, Description) for name in sorted(names) if (found := client[name].dataset.find_one())]


class EventStore:
    def __init__(
        self, client: MongoClient[Document], dataset: str, settings: StoreSettings, patience: float = 60
    ) -> None:
        self.dataset, self.settings, self.patience = dataset, settings, patience
        self.database = client[database_name(settings.prefix, dataset)]
        self.abandoned = Event()  # set it to end the retries
        self._durable = self.database.with_options(write_concern=WriteConcern(w="majority", j=True))
        self._stamp = 0
        self._overlapping = dict.fromkeys(STREAMS, True)

    def description(self) -> Description | None:
        found = self.retrying(self.database.dataset.find_one)
        return _read(found, Description) if found else None

    def prepare(self, proposal: Description) -> Description:
        """Make the dataset if it is new, and return its description."""
        if self.dataset == DEMO_DATASET and not proposal.simulated:
            raise InputError(f'Dataset "{DEMO_DATASET}" is kept for simulated events. Name another with --dataset.')
        if not self.description():
            self.retrying(lambda: self._create(proposal))
        description = self.description() or proposal
        if description.simulated != proposal.simulated:
            held, offered = ("simulated", "real") if description.simulated else ("real", "simulated")
            raise InputError(
                f'Dataset "{self.dataset}" holds {held} events, and these are {offered}. Name another with --dataset.'
            )
        self.retrying(self._index)
        return description

    def add_outcomes(self, columns: list[str]) -> None:
        """Keep these columns out of snapshots, also where they were stored before they gave a label away."""
        self.retrying(lambda: self._durable.dataset.update_one({}, {"$addToSet": {"outcomes": {"$each": columns}}}))

    def stamp(self) -> int:
        """Milliseconds since 1970, rising with every call, to tell batches apart and keep their order."""
        self._stamp = max(self._stamp + 1, time.time_ns() // 10**6)
        return self._stamp

    def add(self, stream: Stream, events: list[Document], stamp: int) -> int:
        """Store the events that are new, and say how many. They are on disk when this returns."""
        if not events:
            return 0
        received, offered = as_date(stamp), len(events)
        if self._overlapping[stream]:  # looking is cheaper than a refused insert
            known = self.retrying(lambda: self._known(stream, events))
            events = [event for event in events if event["_id"] not in known]
        for position, event in enumerate(events):
            event["format"], event["received"], event["position"] = FORMAT, received, position
        attempts = 0

        def write() -> int:
            nonlocal attempts
            attempts += 1
            added = self._insert(stream, events)
            if attempts == 1:
                return added
            # A part of the batch may have been stored by the attempt that broke.
            ids = [event["_id"] for event in events]
            return self.database[stream].count_documents({"_id": {"$in": ids}, "received": received})

        added = self.retrying(write)
        self._overlapping[stream] = added < 0.9 * offered
        return added

    def quarantine(self, stream: Stream, refused: list[tuple[str, str]]) -> int:
        """Keep malformed events, each given as its text and the reason. Returns how many are new."""
        common = {"format": FORMAT, "received": datetime.now(UTC), "stream": stream}
        documents = [
            common | {"_id": sha256(f"{stream} {text}".encode()).hexdigest(), "event": text[:8192], "reason": reason}
            for text, reason in refused
        ]
        return self.retrying(lambda: self._insert("quarantine", documents))

    def note(self, kind: str, **details: Any) -> None:
        entry = {"format": FORMAT, "received": datetime.now(UTC), "kind": kind, **details}
        self.retrying(lambda: self._insert("event_log", [entry], durable=False))

    def save(self, record: Period | Bookmark) -> None:
        document = msgspec.to_builtins(record)
        collection = self._durable["periods" if isinstance(record, Period) else "cursors"]
        self.retrying(lambda: collection.replace_one({"_id": document["_id"]}, document, upsert=True))

    def periods(self) -> list[Period]:
        found = self.retrying(lambda: list(self.database.periods.find().sort("opened")))
        return [_read(document, Period) for document in found]

    def bookmark(self, path: str) -> Bookmark | None:
        found = self.retrying(lambda: self.database.cursors.find_one({"_id": path}))
        return _read(found, Bookmark) if found else None

    def newest_click(self, before: float) -> float:
        newest = self.database.redirects.find_one({"time": {"$lt": before}}, sort=[("time", -1)])
        return float(newest["time"]) if newest else 0.0

    def expired_before(self) -> float:
        """The `received` before which the retention deletes events, in milliseconds; 0 without one."""
        kept = retention_of(self.database.redirects)
        return (time.time() - kept) * 1000 if kept else 0

    def reset_cursors(self) -> None:
        self.retrying(lambda: self._durable.cursors.delete_many({}))

    def retrying(self, action: Callable[[], Result]) -> Result:
        """Outlast a restart of MongoDB."""
        reasons: list[str] = []

        def warn(state: RetryCallState) -> None:
            reasons.append(_reason(state.outcome.exception() if state.outcome else None))
            if len(reasons) == 1:
                log.warning("MongoDB does not answer (%s); retrying.", reasons[0])

        result = Retrying(
            retry=retry_if_exception(_may_pass),
            wait=back_off(multiplier=0.1, max=5),
            stop=stop_after_delay(self.patience) | stop_when_event_set(self.abandoned),
            before_sleep=warn,
            reraise=True,
        )(action)
        if reasons:
            self.note("retry", source="mongodb", reason=reasons[0], attempts=len(reasons))
        return result

    def _known(self, stream: Stream, events: list[Document]) -> set[str]:
        query = {"_id": {"$in": [event["_id"] for event in events]}}
        return {found["_id"] for found in self.database[stream].find(query, {"_id": 1}, batch_size=len(events))}

    def _insert(self, collection: str, documents: list[Document], durable: bool = True) -> int:
        try:
            if documents:
                (self._durable if durable else self.database)[collection].insert_many(documents, ordered=False)
        except BulkWriteError as error:
            if _codes(error) != {_DUPLICATE}:
                raise
            return int(error.details["nInserted"])
        return len(documents)

    def _create(self, description: Description) -> None:
        try:
            self._durable.dataset.insert_one({"_id": "description", **msgspec.to_builtins(description)})
        except DuplicateKeyError:
            return  # another writer was first, and its description holds

    def _index(self) -> None:
        for stream in STREAMS:
            self.database[stream].create_index(BY_TIME)
        wanted = round(seconds(self.settings.retention)) if self.settings.retention else None
        for name in _EXPIRING:
            collection = self.database[name]
            current = retention_of(collection)
            if current not in (None, wanted):
                collection.drop_index("retention")
            if wanted not in (None, current):
                collection.create_index("received", name="retention", expireAfterSeconds=wanted)


def retention_of(collection: Collection[Document]) -> int | None:
    kept: int | None = collection.index_information().get("retention", {}).get("expireAfterSeconds")
    return kept


def _read(document: Document, kind: type[Result]) -> Result:
    check_format("The data in MongoDB", document["format"], FORMAT)
    return msgspec.convert(document, kind)


def _codes(error: BulkWriteError) -> set[int]:
    return {problem["code"] for problem in error.details["writeErrors"] + error.details["writeConcernErrors"]}


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, BulkWriteError):
        return _codes(error) <= _RESTARTING | {_DUPLICATE}
    return isinstance(error, ConnectionFailure) or (isinstance(error, OperationFailure) and error.code in _RESTARTING)


def _reason(error: BaseException | None) -> str:
    """Without the topology and the documents that pymongo adds."""
    if isinstance(error, BulkWriteError):
        problems = error.details["writeErrors"] + error.details["writeConcernErrors"]
        return str(next(problem["errmsg"] for problem in problems if problem["code"] != _DUPLICATE))[:200]
    return re.split(r" \(configured|, Timeout|, full error", str(error))[0][:200]
