"""Fitted parts as JSON plus named arrays. Reading them back runs no pickle and no stored code."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from importlib import import_module
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cvrflow.components.errors import InputError

FORMAT = 1
_PACKAGE = "cvrflow.components."


@dataclass(frozen=True, eq=False)
class Stored:
    """A frozen dataclass whose fields are its whole state.

    A field holds a JSON scalar, bytes, a NumPy array, Arrow text, a msgspec struct, another `Stored`, or a
    tuple or dict of those. The class's path and field names are part of the saved format.
    """

    def needs_trust(self) -> str | None:
        """The user's own class that using this part would run, if any."""
        return None


@dataclass(frozen=True)
class State:
    document: bytes  # JSON
    arrays: Mapping[str, NDArray[Any]]


def to_state(part: Stored) -> State:
    arrays: dict[str, NDArray[Any]] = {}

    def keep(array: NDArray[Any]) -> str:
        name = f"a{len(arrays)}"
        arrays[name] = array
        return name

    def write(value: Any) -> Any:
        match value:
            case Stored():
                content = {field.name: write(getattr(value, field.name)) for field in fields(value)}
                return {"part": _path(value), "fields": content}
            case msgspec.Struct():
                return {"struct": _path(value), "fields": msgspec.to_builtins(value)}
            case np.ndarray():
                return {"array": keep(value)}
            case bytes():
                return {"bytes": keep(np.frombuffer(value, np.uint8))}
            case pa.Array():
                return {"text": value.to_pylist()}
            case tuple() | list():
                return [write(item) for item in value]
            case dict():
                return {"dict": {key: write(item) for key, item in value.items()}}
            case float() if not np.isfinite(value):
                return {"float": str(value)}
            case np.generic():
                return write(value.item())
        return value

    return State(msgspec.json.encode({"format": FORMAT, "root": write(part)}), arrays)


def from_state(state: State, trusted: Collection[str] = ()) -> Any:
    def read(value: Any) -> Any:
        match value:
            case {"part": path, "fields": content}:
                part = _own_class(path, Stored)(**{name: read(item) for name, item in content.items()})
                _check_trust(part.needs_trust(), trusted)
                return part
            case {"struct": path, "fields": content}:
                return msgspec.convert(content, _own_class(path, msgspec.Struct))
            case {"array": name}:
                return state.arrays[name]
            case {"bytes": name}:
                return state.arrays[name].tobytes()
            case {"text": texts}:
                return pa.array(texts, pa.string())
            case {"dict": items}:
                return {key: read(item) for key, item in items.items()}
            case {"float": text}:
                return float(text)
            case list():
                return tuple(read(item) for item in value)
        return value

    document = msgspec.json.decode(state.document)
    check_format("This model", document["format"], FORMAT)
    return read(document["root"])


def check_format(what: str, found: int, newest: int) -> None:
    if found > newest:
        raise InputError(
            f"{what} has format {found}, from a newer cvrflow; this one reads up to {newest}. Upgrade cvrflow."
        )


def _check_trust(foreign: str | None, trusted: Collection[str]) -> None:
    if foreign and foreign not in trusted:
        raise InputError(
            f"This model runs the class {foreign}. "
            f'If you trust it, add trusted = ["{foreign}"] to cvrflow.toml or set CVRFLOW_TRUSTED.'
        )


def _path(value: object) -> str:
    return f"{type(value).__module__.removeprefix(_PACKAGE)}.{type(value).__name__}"


def _own_class(path: str, base: type) -> Any:
    module, _, name = path.rpartition(".")
    try:
        found = getattr(import_module(_PACKAGE + module), name)
    except (ModuleNotFoundError, AttributeError):
        found = None
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f'This model holds a part "{path}" that this cvrflow does not know. Upgrade cvrflow.')
    return found
