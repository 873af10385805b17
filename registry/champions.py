"""The model registry: versions per dataset and traffic type, and the alias that says which one serves."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, cast

import msgspec

from cvrflow.components.data.schema import Schema
from cvrflow.components.errors import InputError, ServiceError
from cvrflow.components.model.card import ModelCard
from cvrflow.components.model.model import Model
from cvrflow.components.scoring.scorer import ModelScorer
from cvrflow.infra.services.environment import team_address
from cvrflow.infra.services.mlflow_store import local_store
from cvrflow.infra.settings import DEMO_DATASET, Settings
from cvrflow.infra.store.models import load_state
from cvrflow.registry import history, packaging
from cvrflow.registry.cards import card_markdown
from cvrflow.registry.client import connect, reaching_mlflow, tolerating
from cvrflow.registry.copies import forget_old_copies, local_copy
from cvrflow.registry.entries import (
    CHALLENGER,
    CHAMPION,
    FORMAT,
    FORMAT_TAG,
    PAUSED_TAG,
    TRAFFIC_TAG,
    Entry,
    Traffic,
    Version,
    model_name,
)
from cvrflow.registry.history import Action, Change
from cvrflow.registry.readers import ClientReader, FileReader

if TYPE_CHECKING:
    from mlflow import MlflowClient


class Registry:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @cached_property
    def client(self) -> "MlflowClient":
        with reaching_mlflow():
            return connect(self.settings)

    @cached_property
    def _reader(self) -> ClientReader | FileReader:
        if team_address("mlflow"):
            return ClientReader(self.client)
        with reaching_mlflow():
            return FileReader(Path(local_store(self.settings.state).removeprefix("sqlite:///")))

    def entries(self, dataset: str | None = None) -> list[Entry]:
        if not team_address("mlflow") and not (self.settings.home / "mlflow").exists():
            return []  # making the store takes seconds
        prefix = "" if dataset is None else model_name(dataset, "x").removesuffix("x")
        return [entry for entry in self._reader.entries() if entry.name.startswith(prefix)]

    def entry(self, dataset: str, traffic: str) -> Entry | None:
        return next((entry for entry in self.entries(dataset) if entry.traffic.name == traffic), None)

    def versions(self, entry: Entry) -> list[Version]:
        return self._reader.versions(entry.name)

    def version(self, name: str, number: int) -> Version:
        for version in self._reader.versions(name, number):
            return version
        raise InputError(f"{name} has no version {number}. `cvrflow models` lists them.")

    def champion(self, dataset: str, traffic: str) -> Version | None:
        entry = self.entry(dataset, traffic)
        return self.version(entry.name, entry.aliases[CHAMPION]) if entry and CHAMPION in entry.aliases else None

    def history(self, entry: Entry) -> list[Change]:
        return history.settled(history.recorded(self.versions(entry)), entry.aliases.get(CHAMPION))

    def only_dataset(self, named: str | None) -> str:
        """The dataset that a command means: the named one, or the only one with champions, the demo aside."""
        entries = self.entries()
        known = sorted({entry.traffic.dataset for entry in entries})
        if not known:
            raise InputError("There is no model yet. Train one with `cvrflow run FILE`.")
        if named is not None:
            if named not in known:
                raise InputError(f'There is no model for the dataset "{named}". Choose from: {", ".join(known)}.')
            return named
        choices = sorted({entry.traffic.dataset for entry in entries if CHAMPION in entry.aliases}) or known
        choices = [dataset for dataset in choices if dataset != DEMO_DATASET] or choices
        if len(choices) > 1:
            raise InputError(f"Several datasets have models. Name one with --dataset: {', '.join(choices)}.")
        return choices[0]

    def load(self, version: Version) -> Model:
        def fetch(scratch: Path) -> Path:
            try:
                with reaching_mlflow():
                    return packaging.download(self.client, version.name, version.number, scratch)
            except (ServiceError, OSError) as error:
                raise ServiceError(f"The files of {version} cannot be fetched. {error}") from error

        return cast(Model, load_state(local_copy(self.settings.state, version, fetch), self.settings.trusted))

    def note_traffic(self, dataset: str, traffic: str, rate: float, schema: Schema, is_true: bool = False) -> None:
        """Make a traffic type known. Until it has a champion, it scores as this rate.

        A rate that is known to be the true one never gives way to a log's own.
        """
        name, before = model_name(dataset, traffic), self.entry(dataset, traffic)
        if before and before.traffic.is_true and not is_true:
            rate, is_true = before.traffic.rate, True
        noted = msgspec.json.encode(
            Traffic(dataset, traffic, schema.traffic, float(rate), is_true, time.time())
        ).decode()
        with reaching_mlflow():
            with tolerating("RESOURCE_ALREADY_EXISTS"):
                self.client.create_registered_model(name, {FORMAT_TAG: FORMAT, TRAFFIC_TAG: noted})
            self.client.set_registered_model_tag(name, FORMAT_TAG, FORMAT)
            self.client.set_registered_model_tag(name, TRAFFIC_TAG, noted)

    def register(self, model: Model, saved: Path, card: ModelCard) -> Version:
        """Add the model that is saved in this folder as a version without an alias."""
        self.note_traffic(card.dataset, card.traffic, card.rate, model.schema)
        description = card_markdown(card, timed=model.schema.time is not None)
        with reaching_mlflow():
            number = packaging.upload(self.client, self.settings, saved, ModelScorer(model), card, description)
        version = self.version(model_name(card.dataset, card.traffic), number)
        local_copy(self.settings.state, version, lambda scratch: shutil.copytree(saved, scratch / saved.name))
        sitting = self.champion(card.dataset, card.traffic)
        forget_old_copies(self.settings.state, version.name, [sitting.digest] if sitting and sitting.is_ours else [])
        return version

    @contextmanager
    def changing(self, dataset: str, traffic: str) -> Iterator[Entry]:
        """The entry as it is now, kept from other commands. MLflow's aliases have no compare-and-swap."""
        with self.settings.state.lock(f"registry-{model_name(dataset, traffic)}"), reaching_mlflow():
            entry = self.entry(dataset, traffic)
            if entry is None:
                raise ServiceError(f"{model_name(dataset, traffic)} was deleted in MLflow while this command ran.")
            yield entry

    def crown(self, entry: Entry, number: int, action: Action, evidence: str) -> None:
        """Move `champion`, within `changing`. That is one write, so a kill leaves the old champion or the new."""
        changes = history.recorded(self.versions(entry))
        true = history.settled(changes, entry.aliases.get(CHAMPION))
        for change in set(changes) - set(true):
            if change.step not in (kept.step for kept in true):
                self.client.delete_model_version_tag(entry.name, str(change.version), change.tag)
        for change in set(true) - set(changes):
            self._record(entry, change)
        change = Change(
            step=history.next_step(true),
            action=action,
            version=number,
            previous=entry.aliases.get(CHAMPION),
            who=history.whoami(),
            time=time.time(),
            evidence=evidence,
        )
        self._record(entry, msgspec.structs.replace(change, done=False))
        self.client.set_registered_model_alias(entry.name, CHAMPION, str(number))
        self._record(entry, change)
        if entry.aliases.get(CHALLENGER, number + 1) <= number and not self._still_waits(entry, number, action):
            self.client.delete_registered_model_alias(entry.name, CHALLENGER)

    def challenge(self, entry: Entry, number: int) -> None:
        self.client.set_registered_model_alias(entry.name, CHALLENGER, str(number))

    def pause(self, entry: Entry, reason: str) -> None:
        self.client.set_registered_model_tag(entry.name, PAUSED_TAG, reason)

    def resume(self, entry: Entry) -> None:
        if entry.paused:
            self.client.delete_registered_model_tag(entry.name, PAUSED_TAG)

    def _still_waits(self, entry: Entry, number: int, action: Action) -> bool:
        """An automatic refit does not answer the question that another kind of model puts to a person."""
        waiting, crowned = (self.version(entry.name, own) for own in (entry.aliases[CHALLENGER], number))
        return action == "promoted" and waiting.is_ours and waiting.card.kind != crowned.card.kind

    def _record(self, entry: Entry, change: Change) -> None:
        value = msgspec.json.encode(change).decode()
        self.client.set_model_version_tag(entry.name, str(change.version), change.tag, value)
