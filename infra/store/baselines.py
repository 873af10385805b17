"""Each dataset's last good snapshot, and the record of shifts that were accepted."""

from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec import structs

from cvrflow.components.data.snapshot import Snapshot
from cvrflow.components.errors import InputError
from cvrflow.components.model.recipe import digest
from cvrflow.components.model.state import check_format
from cvrflow.components.validation.checking import Baseline, check, is_another_log
from cvrflow.components.validation.result import ValidationResult
from cvrflow.infra.home import replacing, user_name
from cvrflow.infra.settings import Settings
from cvrflow.infra.store.snapshots import latest_digest

FORMAT = 1


class Acceptance(msgspec.Struct, frozen=True, kw_only=True):
    time: datetime
    user: str
    snapshot: str
    failures: tuple[str, ...]


class Record(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    key: str  # of the snapshot and the settings that gave `result`
    baseline: Baseline
    result: ValidationResult
    accepted: tuple[Acceptance, ...] = ()


def check_snapshot(snapshot: Snapshot, dataset: str, settings: Settings, accept: bool = False) -> ValidationResult:
    """Validate it. If it passes, or its shifts are accepted, it becomes the dataset's baseline."""
    horizon = settings.horizon_seconds or snapshot.horizon
    key = digest(snapshot.digest, *map(repr, (snapshot.facts, snapshot.schema.excluded, settings.validation, horizon)))
    path = settings.state.dataset(dataset) / "validation.json"
    with settings.state.lock(f"validation-{dataset}"):
        record = read_record(path)
        if record and record.key == key:
            return record.result
        baseline = record.baseline if record else None
        # Two logs may share a file name. That matters only once the dataset has been studied.
        if baseline and is_another_log(snapshot, baseline) and not latest_digest(settings.state, dataset):
            baseline = None
        checks, successor = check(snapshot, baseline, settings.validation, horizon)
        result = ValidationResult.of(checks, snapshot.rows, snapshot.sales, dataset)
        history, failures = record.accepted if record else (), result.failures
        if accept and result.acceptable:
            history += (
                Acceptance(time=datetime.now(UTC), user=user_name(), snapshot=snapshot.digest, failures=failures),
            )
            checks = [structs.replace(item, status="warning") if item.status == "failed" else item for item in checks]
            result = ValidationResult.of(checks, snapshot.rows, snapshot.sales, dataset)
        if not (result.success and successor):
            return result
        with replacing(path) as partial:
            partial.write_bytes(
                msgspec.json.encode(Record(key=key, baseline=successor, result=result, accepted=history))
            )
    return structs.replace(result, accepted=failures)


def read_record(path: Path) -> Record | None:
    if not path.exists():
        return None
    try:
        document = msgspec.json.decode(path.read_bytes())
        check_format(f"The baseline {path}", document["format"], FORMAT)
        return msgspec.convert(document, Record)
    except (msgspec.DecodeError, KeyError, TypeError) as error:
        raise InputError(f"The baseline {path} is damaged ({error}). Delete it to start a new one.") from None
