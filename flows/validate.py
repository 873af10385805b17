"""The task that stands between a snapshot and any training."""

import re

from prefect.artifacts import create_markdown_artifact
from prefect.events import emit_event

from cvrflow.components.data.snapshot import Snapshot
from cvrflow.components.errors import ValidationError
from cvrflow.components.validation.result import ValidationResult
from cvrflow.flows.tasks import uncached_task
from cvrflow.infra.home import safe_name
from cvrflow.infra.progress import log
from cvrflow.infra.settings import Settings
from cvrflow.infra.store.baselines import check_snapshot

FAILED_EVENT = "cvrflow.validation.failed"


@uncached_task("validate")
def validate(snapshot: Snapshot, dataset: str, settings: Settings) -> ValidationResult:
    """Check the snapshot with Great Expectations. A failure stops the flow."""
    result = check_snapshot(snapshot, dataset, settings)
    key = re.sub(r"[^a-z0-9]", "-", f"validation-{safe_name(dataset).lower()}")
    create_markdown_artifact(_markdown(result), key=key, description=f"Validation of snapshot {snapshot.digest}")
    for warning in result.warnings:
        log.warning("Warning: %s", warning)
    if not result.success:
        emit_event(
            event=FAILED_EVENT,
            resource={"prefect.resource.id": f"cvrflow.dataset.{safe_name(dataset)}"},
            payload={"dataset": dataset, "snapshot": snapshot.digest, "failures": list(result.failures)},
        )
        raise ValidationError(result.verdict)
    log.info("Validation passed.")
    return result


def _markdown(result: ValidationResult) -> str:
    def row(*cells: str) -> str:
        # Users' text stays text: no link, image or tag can come of it.
        escaped = (re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", " ".join(cell.split())) for cell in cells)
        return f"| {' | '.join(escaped)} |"

    return "\n".join(
        [
            f"Validation **{'passed' if result.success else 'failed'}**: {result.rows:,} rows, {result.sales:,} sales.",
            "",
            row("Check", "Status", "Observed", "Expectation"),
            "|---|---|---|---|",
            *(row(check.name, check.status, check.observed, check.expectation) for check in result.checks),
        ]
    )
