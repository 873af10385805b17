"""The config's [dsp] section."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct

from cvrflow.components.durations import seconds

Stream = Literal["redirects", "sales"]
STREAMS: tuple[Stream, ...] = ("redirects", "sales")
Values = dict[str, tuple[str | int | float | bool, ...]]


class StreamSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    path: str | None = None  # below the URL; the stream's name by default
    limit: Annotated[int, Meta(ge=1, le=100_000)] = 5000  # the paper's NR or NS
    sleep: Annotated[float, Meta(ge=0)] | None = None  # SR or SS; by default it follows the traffic
    events: str | None = None  # overrides the section's
    parameters: dict[str, str | int] = {}


class Fields(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What the DSP calls each field. An empty `traffic` or `sale_time` says that it has none."""

    click_id: str = "click_id"
    click_time: str = "click_time"
    traffic: str = "traffic"
    sale_time: str = "sale_time"


class Cursor(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    parameter: str = "cursor"
    next: str | None = None  # where the next cursor sits in the reply
    field: str | None = None  # or the field of the page's last event that serves as one
    start: str | None = None  # for the very first request

    def __post_init__(self) -> None:
        if (self.next is None) == (self.field is None):
            raise ValueError("give either `next` or `field`")


class DspSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    url: str | None = None
    seconds: Annotated[float, Meta(gt=0)] | None = None  # how long one collection lasts
    requesters: Annotated[int, Meta(ge=1, le=64)] = 2  # the paper's K

    redirects: StreamSettings = StreamSettings()
    sales: StreamSettings = StreamSettings(limit=2000)
    totals: str = "totals"  # empty for a DSP without them
    limit_parameter: str = "limit"
    events: str = ""  # where the array sits in a reply, like "data.items"
    fields: Fields = Fields()
    cursor: Cursor | None = None

    keep: Values = {}
    drop: Values = {}

    token_variable: str = "CVRFLOW_DSP_TOKEN"
    token_secret: str | None = None  # the name of a Prefect Secret
    token_over_http: bool = False
    ca_file: str | None = None  # relative to the config file

    timeout: Annotated[float, Meta(gt=0)] = 5  # seconds of silence in one request
    gap: str = "30s"  # a longer outage that loses redirects is a gap in coverage
    patience: str = "10m"  # how long to retry before giving up

    def __post_init__(self) -> None:
        seconds(self.gap), seconds(self.patience)
        if self.url is None:
            return
        # The URL is not repeated in these messages, since it may hold a secret.
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("the DSP's URL must look like https://dsp.example.com/api")
        if parts.username or parts.password or parts.query or parts.fragment:
            raise ValueError(
                f"the DSP's URL must hold no password or query. Put the token in {self.token_variable}, and other "
                "parameters under [dsp.redirects.parameters] and [dsp.sales.parameters]"
            )

    def stream(self, name: Stream) -> StreamSettings:
        return self.redirects if name == "redirects" else self.sales
