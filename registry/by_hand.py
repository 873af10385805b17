"""What people do to the registry themselves: promote and roll back."""

from datetime import UTC, datetime

from msgspec import Struct

from cvrflow.components.data.schema import Schema
from cvrflow.components.errors import CvrflowError, InputError, ValidationError
from cvrflow.components.model.card import Verdict
from cvrflow.components.model.model import Model
from cvrflow.components.scoring.readiness import readiness
from cvrflow.infra.settings import Settings
from cvrflow.infra.store.snapshots import latest_snapshot
from cvrflow.registry.champions import Registry
from cvrflow.registry.entries import CHALLENGER, CHAMPION, Entry, Version
from cvrflow.registry.history import Action, predecessors, whoami


class Move(Struct, frozen=True, kw_only=True):
    dataset: str
    traffic: str
    model: str
    action: Action
    version: int  # the champion now
    previous: int | None
    reason: str
    paused: bool


def promote(settings: Settings, traffic: str | None = None, version: int | None = None, force: bool = False) -> Move:
    """Make a version the champion, the challenger unless one is named, and end any pause of automatic promotion.

    `force` overrules the gate, but no version that fails to load can be forced.
    """
    registry = Registry(settings)
    chosen = _chosen(registry, traffic)
    with registry.changing(chosen.traffic.dataset, chosen.traffic.name) as entry:
        candidate = registry.version(entry.name, _candidate(entry) if version is None else version)
        verdict = _gate(registry, entry, candidate, registry.load(candidate))
        if not (verdict.passed or force):
            raise ValidationError(
                f"{candidate} does not pass the gate: {verdict.reason.rstrip('.')}. "
                "Nothing changed. --force promotes it anyway, and is recorded."
            )
        action: Action = "forced" if force else "promoted by hand"
        evidence = verdict.reason if verdict.passed else f"against the gate: {verdict.reason}"
        registry.crown(entry, candidate.number, action, evidence)
        registry.resume(entry)
    return _move(entry, action, candidate.number, evidence)


def roll_back(settings: Settings, traffic: str | None = None, version: int | None = None) -> Move:
    """Go back to the champion before this one, or to a named earlier one, and pause automatic promotion."""
    registry = Registry(settings)
    chosen = _chosen(registry, traffic)
    with registry.changing(chosen.traffic.dataset, chosen.traffic.name) as entry:
        history = registry.history(entry)
        existing = {known.number for known in registry.versions(entry)}
        if version is None:
            version = next((number for number in predecessors(history) if number in existing), None)
        if version is None:
            raise InputError(f"{entry.name} has no earlier champion to go back to. `cvrflow models` shows its history.")
        sitting = entry.aliases.get(CHAMPION)
        if version == sitting or version not in (change.version for change in history):
            raise InputError(f"{entry.name} version {version} is not an earlier champion. Use `cvrflow promote`.")
        registry.load(registry.version(entry.name, version))
        reason = f"rolled back from version {sitting} by {whoami()} on {datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
        # The pause comes first: after a kill in between, the next run must not undo the rollback.
        registry.pause(entry, reason)
        evidence = f"version {version} was the champion before, and still loads"
        registry.crown(entry, version, "rolled back", evidence)
    return _move(entry, "rolled back", version, evidence)


def _chosen(registry: Registry, traffic: str | None) -> Entry:
    dataset = registry.only_dataset(registry.settings.dataset)
    entries = registry.entries(dataset)
    matches = [entry for entry in entries if traffic in (None, entry.traffic.name, entry.name)]
    matches = [entry for entry in matches if entry.aliases] or matches
    if len(matches) != 1:
        problem = "has several traffic types" if traffic is None else f'has no traffic type "{traffic}"'
        names = ", ".join(entry.traffic.name for entry in entries)
        raise InputError(f'The dataset "{dataset}" {problem}. Name one with --traffic: {names}.')
    return matches[0]


def _candidate(entry: Entry) -> int:
    if CHALLENGER in entry.aliases:
        return entry.aliases[CHALLENGER]
    if entry.paused and CHAMPION in entry.aliases:
        return entry.aliases[CHAMPION]
    raise InputError(f"{entry.name} has no challenger. Name a version with --version; `cvrflow models` lists them.")


def _gate(registry: Registry, entry: Entry, candidate: Version, model: Model) -> Verdict:
    verdicts = [candidate.card.verdict, readiness(model)]
    if all(verdict.passed for verdict in verdicts) and entry.aliases.get(CHAMPION) not in (None, candidate.number):
        verdicts.append(_compare(registry, candidate, model, registry.version(entry.name, entry.aliases[CHAMPION])))
    failed = next((verdict for verdict in verdicts if not verdict.passed), None)
    return failed or Verdict(True, "; ".join(verdict.reason.rstrip(".") for verdict in verdicts))


def _compare(registry: Registry, candidate: Version, model: Model, sitting: Version) -> Verdict:
    from cvrflow.components.study.gate import compare_models  # imports SciPy, which a rollback can do without
    from cvrflow.components.study.traffic import one_traffic
    from cvrflow.components.study.windows import Window

    try:
        champion = registry.load(sitting)
    except CvrflowError:
        return Verdict(True, f"version {sitting.number} does not load, so it was not compared")
    card, rows = candidate.card, None
    if card.basis != sitting.card.basis:
        return Verdict(True, f"version {sitting.number} has other columns, true rate or horizon, and was not compared")
    snapshot = latest_snapshot(registry.settings.state, card.dataset)
    if snapshot and card.traffic in snapshot.traffic:
        known = one_traffic(snapshot, card.traffic, card.true_rate, card.horizon).rows
        seen = int((known.time <= max(card.trained_until, sitting.card.trained_until)).sum())
        rows = Window(seen, len(known)).test(known, snapshot.observed_until)
    if rows is None or not rows.has_both_classes:
        return Verdict(True, f"no clicks with sales are newer than it and version {sitting.number}, to compare them on")
    if not (_covers(rows.schema, model.schema) and _covers(rows.schema, champion.schema)):
        return Verdict(True, f"it was not compared with version {sitting.number}, since the features have changed")
    return compare_models(model, champion, rows)


def _covers(log: Schema, model: Schema) -> bool:
    return set(model.categories) <= set(log.categories) and set(model.numbers) <= set(log.numbers)


def _move(entry: Entry, action: Action, version: int, reason: str) -> Move:
    return Move(
        dataset=entry.traffic.dataset,
        traffic=entry.traffic.name,
        model=entry.name,
        action=action,
        version=version,
        previous=entry.aliases.get(CHAMPION),
        reason=reason,
        paused=action == "rolled back",
    )
