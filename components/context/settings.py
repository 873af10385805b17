"""The config's [context] section."""

from msgspec import Struct


class ContextSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass
