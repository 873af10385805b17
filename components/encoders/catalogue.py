"""Encoders by name."""

import re

from cvrflow.components.encoders.chain import Chain
from cvrflow.components.errors import InputError
from cvrflow.components.model.catalogue import build, unknown
from cvrflow.components.model.protocols import Encoder
from cvrflow.components.model.recipe import Part

# N stands for any number of levels to keep.
ENCODERS = {
    "raw": "raw:Raw",
    "onehot": "top:Top",
    "topN": "top:Top",
    "idf": "idf:Idf",
    "idfN": "idf:Idf",
    "target": "target:Target",
    "crosses": "crosses:Crosses",
}


def make_encoder(part: Part) -> Encoder:
    """The encoder of this name. In a chain such as `top100+crosses`, parameters belong to the last.

    >>> make_encoder(Part("top10"))
    Top(levels=10)
    """
    *earlier, last = part.name.split("+")
    if not earlier:
        return _single(part)
    return Chain((*(_single(Part(name)) for name in earlier), _single(Part(last, part.params))))


def _single(part: Part) -> Encoder:
    counted = re.fullmatch(r"([a-z]+)([0-9]+)", part.name)
    name = f"{counted[1]}N" if counted else part.name
    if name not in ENCODERS:
        raise unknown("encoder", part.name, ENCODERS)
    if name.endswith("N") and not counted:
        raise InputError(f'Replace the N in "{name}" by the number of levels to keep, as in {name[:-1]}10.')
    fixed = {"levels": int(counted[2])} if counted else None
    encoder: Encoder = build("encoder", f"{__package__}.{ENCODERS[name]}", part, fixed)
    return encoder
