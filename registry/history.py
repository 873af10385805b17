"""Who made which version the champion, when, and on what evidence. Each change is a tag on that version."""

import os
import socket
from collections.abc import Iterable
from typing import Literal

import msgspec
from msgspec import Struct

from cvrflow.infra.home import user_name
from cvrflow.registry.entries import Version

Action = Literal["promoted", "promoted by hand", "forced", "rolled back", "moved in MLflow"]
_PREFIX = "cvrflow.history."


class Change(Struct, frozen=True, kw_only=True):
    step: int  # orders the changes, whatever the clocks of the machines say
    action: Action
    version: int
    previous: int | None
    who: str | None  # MLflow records neither who moved an alias nor when
    time: float | None
    evidence: str
    done: bool = True  # False from just before the alias moves until just after

    @property
    def tag(self) -> str:
        return f"{_PREFIX}{self.step:04d}"


def recorded(versions: Iterable[Version]) -> list[Change]:
    changes = (
        change
        for version in versions
        for key, value in version.tags.items()
        # A version that was copied in MLflow brings the tags of its original.
        if key.startswith(_PREFIX) and (change := msgspec.json.decode(value, type=Change)).version == version.number
    )
    return sorted(changes, key=lambda change: (change.step, change.time or 0))


def settled(changes: list[Change], champion: int | None) -> list[Change]:
    """The history that agrees with the alias, after a kill in the middle of a change or a move in MLflow itself."""
    history = [change for change in changes if change.done]
    if changes and not changes[-1].done and changes[-1].version == champion:
        history.append(msgspec.structs.replace(changes[-1], done=True))
    last = history[-1].version if history else None
    if champion is not None and champion != last:
        history.append(
            Change(
                step=next_step(changes),
                action="moved in MLflow",
                version=champion,
                previous=last,
                who=None,
                time=None,
                evidence="The alias was set outside cvrflow, past the gate.",
            )
        )
    return history


def next_step(changes: list[Change]) -> int:
    return changes[-1].step + 1 if changes else 1


def predecessors(history: list[Change]) -> list[int]:
    """Earlier champions, the latest first, without those that were rolled back."""
    line: list[int] = []
    for change in history:
        abandoned = change.previous if change.action == "rolled back" else None
        line = [change.version, *(number for number in line if number not in (change.version, abandoned))]
    return line[1:]


def whoami() -> str:
    return f"{os.environ.get('MLFLOW_TRACKING_USERNAME') or user_name()}@{socket.gethostname()}"
