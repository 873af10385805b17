"""The config's [validation] section."""

from msgspec import Struct


class ValidationSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass
