"""Changes of champion as Prefect sees them: a task, and events to hang notifications on."""

from typing import Any

from prefect.events import emit_event

from cvrflow.components.model.card import ModelCard
from cvrflow.components.model.model import Model
from cvrflow.flows.tasks import uncached_task
from cvrflow.infra.settings import Settings
from cvrflow.registry.by_hand import Move
from cvrflow.registry.promotion import Publication, publish_model

PROMOTED = "cvrflow.model.promoted"
CHALLENGED = "cvrflow.model.challenged"
ROLLED_BACK = "cvrflow.model.rolled-back"


@uncached_task("publish")
def publish(
    settings: Settings, model: Model, card: ModelCard, expected: int | None, doubt: str | None = None
) -> Publication:
    """Check the saved form, register it, and move `champion`, or only `challenger` where a person must decide."""
    publication = publish_model(settings, model, card, expected, doubt)
    if publication.version is not None:
        details = {"version": publication.version, "previous": expected, "reason": publication.reason}
        emit_about(
            PROMOTED if publication.promoted else CHALLENGED, publication.model, card.dataset, card.traffic, details
        )
    return publication


def announce(move: Move) -> None:
    """Emit the event for a promotion or rollback by hand."""
    details = {"version": move.version, "previous": move.previous, "reason": move.reason, "action": move.action}
    emit_about(
        ROLLED_BACK if move.action == "rolled back" else PROMOTED, move.model, move.dataset, move.traffic, details
    )


def emit_about(event: str, model: str, dataset: str, traffic: str, details: dict[str, Any]) -> None:
    emit_event(
        event=event,
        resource={"prefect.resource.id": f"cvrflow.model.{model}", "prefect.resource.name": model},
        payload={"dataset": dataset, "traffic": traffic, "model": model, **details},
    )
