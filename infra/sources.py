"""Where a command's clicks come from: files, a DataFrame, or the events in MongoDB."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from cvrflow.components.data.describing import describe
from cvrflow.components.data.snapshot import Snapshot
from cvrflow.components.errors import InputError
from cvrflow.components.study.traffic import Traffic, check_true_rate, rate_notes, traffic_of
from cvrflow.infra.files.read import Source, log_files
from cvrflow.infra.files.source import dataset_name, snapshot_from_files
from cvrflow.infra.progress import log
from cvrflow.infra.services.session import mongo_uri, running
from cvrflow.infra.settings import Settings


@dataclass(frozen=True, repr=False, eq=False)
class Clicks:
    dataset: str
    snapshots: dict[str, Snapshot]  # one under "", or paper 1's data sets under their files' names

    @property
    def newest(self) -> Snapshot:
        return max(self.snapshots.values(), key=lambda snapshot: snapshot.observed_until)

    def traffic(self, settings: Settings) -> dict[str, list[Traffic]]:
        """Each traffic type's data sets."""
        found: dict[str, list[Traffic]] = {}
        for source, snapshot in self.snapshots.items():
            for traffic in traffic_of(snapshot, settings.true_rate, _horizon(snapshot, settings), source):
                found.setdefault(traffic.name, []).append(traffic)
        check_true_rate(settings.true_rate, list(found))
        return found

    def notes(self, settings: Settings) -> list[str]:
        return rate_notes(self.newest, settings.true_rate, _horizon(self.newest, settings))


def from_files(source: Source, settings: Settings, apart: bool = False) -> Clicks:
    """With `apart`, each of several files, or of a folder's files, is a data set of its own."""
    dataset = dataset_name(source, settings)
    files = list(log_files(source, [])) if apart and isinstance(source, Sequence) else []
    if len(files) < 2:
        return _described(Clicks(dataset, {"": snapshot_from_files(source, settings)}))
    named = replace(settings, dataset=dataset)
    names = [path.name.partition(".")[0] for path in files]
    names = names if len(set(names)) == len(names) else [str(path) for path in files]
    snapshots = {name: snapshot_from_files([path], named) for name, path in zip(names, files, strict=True)}
    return _described(Clicks(dataset, snapshots))


def from_store(settings: Settings) -> Clicks:
    from cvrflow.infra.mongo.snapshots import snapshot_from_store, stored_dataset

    with running(settings, "mongo"):
        uri = mongo_uri(settings)
        dataset = stored_dataset(uri, settings)
        return _described(Clicks(dataset, {"": snapshot_from_store(uri, dataset, settings)}))


def current(settings: Settings, stored: bool) -> Clicks:
    """The config's clicks as they are now, with nothing collected."""
    return from_store(settings) if stored or not settings.files else from_files(settings.files, settings)


def refuse_both(has_files: bool, stored: bool) -> None:
    if has_files and stored:
        raise InputError("Give either files or --stored. `cvrflow import` adds files to the stored events.")


def _horizon(snapshot: Snapshot, settings: Settings) -> float | None:
    return settings.horizon_seconds or snapshot.horizon


def _described(clicks: Clicks) -> Clicks:
    for position, (name, snapshot) in enumerate(clicks.snapshots.items()):
        first, *rest = describe(snapshot)
        log.info(
            "%s: %s", name or clicks.dataset, "\n".join([first, *rest] if position == 0 else [first, *snapshot.notes])
        )
    return clicks
