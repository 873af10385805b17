"""The config's [store] section."""

from msgspec import Struct


class StoreSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass
