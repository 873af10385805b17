"""The config's [services] section."""

from msgspec import Struct


class ServiceSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass
