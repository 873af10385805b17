"""The config's [dsp] section."""

from msgspec import Struct


class DspSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass
