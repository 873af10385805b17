"""Prefect hashes and searches a task's arguments, which takes seconds for a snapshot. These two prevent that."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.utilities.annotations import quote

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


def uncached_task(name: str) -> Callable[[Callable[Arguments, Value]], Task[Arguments, Value]]:
    return task(name=name, cache_policy=NO_CACHE, persist_result=False)


def opaque(argument: Value) -> Value:
    """Prefect hands it to the task without looking inside."""
    return cast(Value, quote(argument))
