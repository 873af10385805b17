"""A recipe names its parts and their parameters. Its hash keys results."""

import hashlib
import json
import tomllib
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from cvrflow.components.durations import seconds
from cvrflow.components.errors import InputError


def digest(*values: Any) -> str:
    """A short hash of anything that can be written as JSON."""
    return hashlib.sha256(msgspec.json.encode(values, order="sorted")).hexdigest()[:16]


def generator(*values: Any) -> np.random.Generator:
    """Random numbers that depend on these values alone, not on which worker asks or when."""
    return np.random.default_rng(int(digest(*values), 16))


class Part(Struct, frozen=True, forbid_unknown_fields=True):
    """A name from a catalogue, or an import path, with its parameters."""

    name: str
    params: dict[str, Any] = {}

    @classmethod
    def parse(cls, text: str) -> "Part":
        """
        >>> Part.parse('xgboost(rounds=50, depth=4)')
        Part(name='xgboost', params={'rounds': 50, 'depth': 4})
        """
        name, bracket, params = text.partition("(")
        table = params.strip()[:-1] + "}" * params.strip().endswith(")")
        try:
            return cls(name.strip(), tomllib.loads(f"params = {{{table}")["params"] if bracket else {})
        except tomllib.TOMLDecodeError:
            raise InputError(f'Cannot read the parameters of {text}. Write them like name(a=1, b="text").') from None

    def __hash__(self) -> int:
        return hash(digest(self))

    def __str__(self) -> str:
        """
        >>> print(Part("xgboost", {"rounds": 2}))
        xgboost(rounds=2)
        """
        return f"{self.name}({_pairs(self.params)})" if self.params else self.name


def _pairs(params: dict[str, Any]) -> str:
    return ", ".join(f"{key}={_toml(params[key])}" for key in sorted(params))


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{_pairs(value)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | bool) else str(value)


class Recipe(Struct, frozen=True):
    encoder: Part
    balancer: Part
    learner: Part
    length: str = "50000"  # of training: rows, a duration such as "7d", or "all"

    @classmethod
    def of(cls, encoder: str | Part, balancer: str | Part, learner: str | Part, length: int | str = 50_000) -> "Recipe":
        parts = (Part(part) if isinstance(part, str) else part for part in (encoder, balancer, learner))
        return cls(next(parts), next(parts), next(parts), _checked_length(str(length)))

    @property
    def key(self) -> str:
        return digest(self)

    def __str__(self) -> str:
        return f"{self.encoder} / {self.balancer} / {self.learner} / {self.length}"


def _checked_length(length: str) -> str:
    if length != "all" and not (length.isdecimal() and int(length) > 0):
        try:
            seconds(length)
        except InputError:
            raise InputError(
                f'"{length}" is not a training length. Give a number of rows, a duration like 7d, or "all".'
            ) from None
    return length
