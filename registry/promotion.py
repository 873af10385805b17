"""How a trained model gets into the registry, and when it becomes the champion."""

from msgspec import Struct

from cvrflow.components.errors import InputError
from cvrflow.components.model.card import ModelCard
from cvrflow.components.model.model import Model
from cvrflow.components.scoring.readiness import readiness
from cvrflow.infra.settings import Settings
from cvrflow.infra.store.models import load_state, save_state
from cvrflow.registry.champions import Registry
from cvrflow.registry.copies import scratch_folder
from cvrflow.registry.entries import CHAMPION, Entry, model_name
from cvrflow.registry.packaging import SAVED


class Publication(Struct, frozen=True):
    promoted: bool
    reason: str
    model: str  # the registered name
    version: int | None  # None where nothing was registered


def publish_model(
    settings: Settings, model: Model, card: ModelCard, expected: int | None, doubt: str | None = None
) -> Publication:
    """Register a model and make it the champion.

    `expected` is the champion that the gate compared it with. A `doubt` leaves the decision to a person.
    """
    registry, name = Registry(settings), model_name(card.dataset, card.traffic)
    with scratch_folder(settings.state) as scratch:
        saved = scratch / SAVED
        save_state(model, saved)
        try:
            ready = readiness(load_state(saved, settings.trusted), model)
        except InputError as error:
            return Publication(False, f"the saved model does not reload. {error}", name, None)
        if not ready.passed:
            return Publication(False, ready.reason, name, None)
        version = registry.register(model, saved, card)
    with registry.changing(card.dataset, card.traffic) as entry:
        if obstacle := doubt or _obstacle(settings, entry, card, expected):
            registry.challenge(entry, version.number)
            reason = f"{obstacle}; version {version.number} waits as the challenger for `cvrflow promote`"
            return Publication(False, reason, name, version.number)
        registry.crown(entry, version.number, "promoted", f"{card.verdict.reason.rstrip('.')}; {ready.reason}")
    return Publication(True, card.verdict.reason, name, version.number)


def _obstacle(settings: Settings, entry: Entry, card: ModelCard, expected: int | None) -> str | None:
    if not card.verdict.passed:
        return card.verdict.reason.rstrip(".")
    if settings.promotion == "manual":
        return "promotion is manual"
    if entry.paused:
        return f"automatic promotion is paused ({entry.paused})"
    if entry.aliases.get(CHAMPION) != expected:
        return "the champion changed while this model was trained"
    return None
