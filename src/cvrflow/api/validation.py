"""Check a log without training on it."""

from pathlib import Path
from typing import Any

from cvrflow.components.data.describing import describe
from cvrflow.components.data.snapshot import Snapshot
from cvrflow.components.errors import InputError, ValidationError
from cvrflow.components.validation.result import ValidationResult
from cvrflow.infra.files.read import as_source
from cvrflow.infra.files.source import dataset_name, snapshot_from_files
from cvrflow.infra.progress import log
from cvrflow.infra.settings import Settings, load_settings
from cvrflow.infra.store.baselines import check_snapshot


def validate(
    source: Any = None, config: str | Path | None = None, *, stored: bool = False, accept: bool = False, **flags: Any
) -> ValidationResult:
    """Validate paths or a DataFrame; without them the config's paths, or else the stored events.

    Data that passes becomes the dataset's baseline. `accept` takes a shift from the baseline as real, and records it.
    """
    settings = load_settings(config, **flags)
    source = as_source(source)
    if stored and len(source):
        raise InputError("--stored takes the events in MongoDB. Give either it or files, not both.")
    if isinstance(source, list) and not source and not stored:
        source = list(settings.paths)
    try:
        if isinstance(source, list) and not source:
            dataset, snapshot = _stored(settings)
        else:
            dataset, snapshot = dataset_name(source, settings), snapshot_from_files(source, settings)
    except ValidationError as error:
        dataset = dataset_name(source, settings)
        return ValidationResult(success=False, rows=0, sales=0, failures=(str(error),), dataset=dataset)
    log.info("\n".join(describe(snapshot)))
    return check_snapshot(snapshot, dataset, settings, accept)


def _stored(settings: Settings) -> tuple[str, Snapshot]:
    from cvrflow.infra.mongo.snapshots import snapshot_from_store, stored_dataset
    from cvrflow.infra.services.session import mongo_uri, running

    with running(settings, "mongo"):
        dataset = settings.dataset or stored_dataset(mongo_uri(settings), settings)
        return dataset, snapshot_from_store(mongo_uri(settings), dataset, settings)
