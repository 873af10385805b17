"""Which version answers for each traffic type of a dataset, and those versions loaded."""

from dataclasses import replace

from msgspec import Struct

from cvrflow.components.errors import InputError
from cvrflow.components.model.model import Model
from cvrflow.components.scoring.routing import Route, Router
from cvrflow.components.scoring.scorer import ModelScorer
from cvrflow.infra.settings import Settings
from cvrflow.registry.champions import Registry
from cvrflow.registry.entries import CHAMPION, DIGEST_TAG, Traffic, Version, model_name


class Seat(Struct, frozen=True):
    traffic: Traffic
    champion: Version | None
    tables: tuple[tuple[str, int, int], ...] = ()  # changes with the config's look-up tables

    @property
    def answers(self) -> object:
        """Differs exactly when the replies would."""
        if self.champion is None:
            return self.traffic.column, self.traffic.rate
        return self.traffic.column, self.champion.number, self.champion.tags.get(DIGEST_TAG), self.tables


def lineup(registry: Registry, dataset: str) -> dict[str, Seat]:
    entries = registry.entries(dataset)
    if not entries:
        raise InputError(f'The registry has no model for the dataset "{dataset}".')
    seats = [
        Seat(
            entry.traffic, registry.version(entry.name, entry.aliases[CHAMPION]) if CHAMPION in entry.aliases else None
        )
        for entry in entries
    ]
    # Where a dataset's traffic column has changed, that of its newest champion counts.
    newest = max(seats, key=lambda seat: (seat.champion.created if seat.champion else 0, seat.traffic.noted))
    return {seat.traffic.name: seat for seat in seats if seat.traffic.column == newest.traffic.column}


def load_route(registry: Registry, seat: Seat) -> Route:
    if seat.champion is None:
        return Route.of_rate(model_name(seat.traffic.dataset, seat.traffic.name), seat.traffic.rate)
    return Route(seat.champion.name, seat.champion.number, scorer_for(registry.load(seat.champion), registry.settings))


def scorer_for(model: Model, settings: Settings) -> ModelScorer:
    """The config's look-up tables, which may be fresher, are laid over those that the model carries."""
    if model.contexts:
        from cvrflow.infra.files.context import refresh_contexts  # few models have contexts

        model = replace(model, contexts=refresh_contexts(model.contexts, settings))
    return ModelScorer(model, settings.reading)


def load_router(registry: Registry, dataset: str) -> Router:
    seats = lineup(registry, dataset)
    column = next(iter(seats.values())).traffic.column
    return Router(column, {name: load_route(registry, seat) for name, seat in seats.items()})
