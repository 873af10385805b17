"""Check a log without training on it."""

from pathlib import Path
from typing import Any

from cvrflow.components.errors import ValidationError
from cvrflow.components.validation.result import ValidationResult
from cvrflow.infra.files.read import as_source
from cvrflow.infra.settings import load_settings
from cvrflow.infra.sources import current, from_files, refuse_both
from cvrflow.infra.store.baselines import check_snapshot


def validate(
    source: Any = None, config: str | Path | None = None, *, stored: bool = False, accept: bool = False, **flags: Any
) -> ValidationResult:
    """Validate paths or a DataFrame; without them the config's paths, or else the stored events.

    Data that passes becomes the dataset's baseline. `accept` takes a shift from the baseline as real, and records it.
    """
    settings = load_settings(config, **flags)
    source = as_source(source)
    is_given = not isinstance(source, list) or bool(source)
    refuse_both(is_given, stored)
    try:
        clicks = from_files(source, settings) if is_given else current(settings, stored)
    except ValidationError as error:
        return ValidationResult(success=False, rows=0, sales=0, failures=(str(error),), dataset=settings.dataset or "")
    return check_snapshot(clicks.newest, clicks.dataset, settings, accept)
