"""The config's [matrix] section: the axes of a study."""

from msgspec import Struct

from cvrflow.components.model.recipe import Part


class Matrix(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    encoders: tuple[str | Part, ...] = ()
    balancers: tuple[str | Part, ...] = ()
    learners: tuple[str | Part, ...] = ()
    lengths: tuple[int | str, ...] = ()
