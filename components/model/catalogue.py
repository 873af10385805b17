"""How every catalogue turns a named part into an object."""

from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any

import msgspec

from cvrflow.components.errors import InputError
from cvrflow.components.model.recipe import Part


def build(kind: str, location: str, part: Part, fixed: Mapping[str, Any] | None = None) -> Any:
    """Make the msgspec struct at `module:Class`, whose fields declare the allowed parameters.

    The module is imported only now, so that a command pays only for the libraries it uses.
    """
    module, name = location.split(":")
    declared = getattr(import_module(module), name)
    try:
        return msgspec.convert({**(fixed or {}), **part.params}, declared)
    except msgspec.ValidationError as error:
        known = ", ".join(declared.__struct_fields__) or "none"
        raise InputError(f"The {kind} {part} is not valid: {error}. Its parameters: {known}.") from None


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    return InputError(f'There is no {kind} "{name}". Choose from: {", ".join(known)}.')
