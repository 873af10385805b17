"""What `cvrflow models` shows: each traffic type's versions, its champion, and the history."""

from msgspec import Struct

from cvrflow.components.model.card import ModelCard
from cvrflow.registry.champions import Registry
from cvrflow.registry.entries import CHALLENGER, CHAMPION
from cvrflow.registry.history import Change


class VersionOverview(Struct, frozen=True):
    version: int
    created: float  # seconds since 1970
    card: ModelCard | None  # None where cvrflow did not register the version


class ModelOverview(Struct, frozen=True, kw_only=True):
    model: str
    dataset: str
    traffic: str
    base_rate: float
    champion: int | None
    challenger: int | None
    paused: str | None  # why automatic promotion is paused
    versions: list[VersionOverview]
    history: list[Change]


def overview(registry: Registry, dataset: str | None) -> list[ModelOverview]:
    """Of one dataset, or of all."""
    return [
        ModelOverview(
            model=entry.name,
            dataset=entry.traffic.dataset,
            traffic=entry.traffic.name,
            base_rate=entry.traffic.rate,
            champion=entry.aliases.get(CHAMPION),
            challenger=entry.aliases.get(CHALLENGER),
            paused=entry.paused,
            versions=[
                VersionOverview(version.number, version.created, version.card if version.is_ours else None)
                for version in registry.versions(entry)
            ],
            history=registry.history(entry),
        )
        for entry in registry.entries(dataset and registry.only_dataset(dataset))
    ]
