"""The config's [services] section."""

from typing import Annotated

from msgspec import Meta, Struct

from cvrflow.components.durations import seconds
from cvrflow.components.errors import InputError

Port = Annotated[int, Meta(ge=0, le=65_535)]
OFF = "off"
SCHEDULED = ("collect", "refit", "monitor", "study")


class ServiceSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    # Where `up` puts the UIs, if the port is free.
    prefect_port: Port = 4200
    mlflow_port: Port = 5000

    # Each is a duration, a cron line or "off". The defaults are in prefect.yaml.
    collect: str | None = None
    refit: str | None = None
    monitor: str | None = None
    study: str | None = None
    timezone: str = "UTC"
    simulator: bool = False  # with no source, schedule the loop on simulated traffic

    def __post_init__(self) -> None:
        for name in SCHEDULED:
            self.schedule(name)

    def schedule(self, name: str) -> dict[str, str | float] | None:
        """In prefect.yaml's form; None where the default stands.

        >>> ServiceSettings(refit="2h").schedule("refit")
        {'interval': 7200.0}
        """
        text: str | None = getattr(self, name)
        if text is None or text == OFF:
            return None
        if len(text.split()) == 5:
            return {"cron": text}
        try:
            return {"interval": seconds(text)}
        except InputError:
            raise ValueError(
                f'{name} = "{text}" is no schedule. Write a duration like "2h", a cron line like "30 2 * * *", or "off"'
            ) from None
