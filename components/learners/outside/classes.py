"""From an import path and parameters to an object."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from inspect import signature
from typing import Any

import msgspec
from threadpoolctl import threadpool_limits

from cvrflow.components.errors import CvrflowError, InputError
from cvrflow.components.model.recipe import Part


def expanded(part: Part, shortcuts: Mapping[str, Part]) -> Part:
    """What a shortcut stands for, with the part's own parameters on top."""
    meant = shortcuts.get(part.name, Part(part.name))
    return Part(meant.name, {**meant.params, **part.params})


def import_paths(value: Any) -> set[str]:
    """Every class that a recipe names, in its parts or within their parameters."""
    match msgspec.to_builtins(value):
        case dict(table):
            name = table.get("name")
            return import_paths(list(table.values())) | ({name} if isinstance(name, str) and "." in name else set())
        case list(items) | tuple(items):
            return {path for item in items for path in import_paths(item)}
    return set()


def find_class(path: str) -> Any:
    module, _, name = path.rpartition(".")
    try:
        found = getattr(import_module(module), name)
    except Exception as error:  # importing runs the module, which may raise anything
        raise InputError(
            f'Cannot import "{path}": {error}. Check the spelling, and install its package or add its folder to '
            "PYTHONPATH."
        ) from error
    if not isinstance(found, type):
        raise InputError(f'"{path}" is not a class. Give a path such as sklearn.naive_bayes.BernoulliNB.')
    return found


def instantiate(part: Part, seed: int = 0, **defaults: Any) -> Any:
    """Make the class. It gets the seed, one job and the `defaults` if it takes them and the part leaves them open."""
    declared = find_class(part.name)
    offered = {"random_state": seed, "seed": seed, "n_jobs": 1, **defaults}
    params = {name: value for name, value in offered.items() if takes(declared, name)}
    try:
        params |= {name: _resolved(value, seed) for name, value in part.params.items()}
        made = declared(**params)
        if hasattr(made, "_parameter_constraints"):  # scikit-learn would check only when fitting
            made._validate_params()
    except Exception as error:
        raise InputError(f"{part} is not valid: {str(error).rstrip('.')}.") from error
    return made


def takes(function: Any, parameter: str) -> bool:
    try:
        return parameter in signature(function).parameters
    except ValueError:  # a compiled class may have no signature
        return False


@contextmanager
def running(part: Part) -> Iterator[None]:
    """Run outside code on one thread, and name it in whatever goes wrong."""
    try:
        with threadpool_limits(1):
            yield
    except CvrflowError:
        raise
    except Exception as error:
        raise CvrflowError(f"{part} failed with {type(error).__name__}: {error}") from error


def _resolved(value: Any, seed: int) -> Any:
    """A parameter may itself be a table with a class's `name` and `params`."""
    match value:
        case {"name": str(path), **rest} if "." in path and rest.keys() <= {"params"}:
            return instantiate(msgspec.convert(value, Part), seed)
        case list() | tuple():
            return [_resolved(item, seed) for item in value]
    return value
