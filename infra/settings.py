"""Settings come from flags, then CVRFLOW_* variables, then cvrflow.toml."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_origin

import msgspec
from msgspec import Meta, Struct, structs

from cvrflow.components.context.settings import ContextSettings
from cvrflow.components.data.reading import DateOrder, Reading
from cvrflow.components.data.schema import Roles
from cvrflow.components.durations import seconds
from cvrflow.components.errors import InputError
from cvrflow.components.study.matrix import Matrix
from cvrflow.components.validation.settings import ValidationSettings
from cvrflow.infra.dsp.settings import DspSettings
from cvrflow.infra.home import Home
from cvrflow.infra.mongo.settings import StoreSettings
from cvrflow.infra.services.settings import ServiceSettings

CONFIG_NAME = "cvrflow.toml"
DEMO_DATASET, DSP_DATASET, SIMULATED_DATASET = "demo", "dsp", "simulated"

Positive = Annotated[int, Meta(ge=1)]
Rate = Annotated[float, Meta(gt=0, lt=1)]
Group = TypeVar("Group", bound=Struct)


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Holds no secret, so it may be logged. Servers' addresses and tokens come from the environment."""

    config: Path | None = None  # the file that these settings came from
    home: Path = Path(".cvrflow")
    dataset: Annotated[str, Meta(min_length=1, max_length=200)] | None = None
    paths: tuple[Path, ...] = ()  # the source, when it is files or folders
    sales: Path | None = None

    target: str | None = None
    time: str | None = None
    traffic: str | None = None
    sale_time: str | None = None
    id: str | None = None
    features: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()

    encoding: str = "utf-8-sig"
    date_order: DateOrder | None = None
    decimal: Literal[".", ","] | None = None
    separator: str | None = None
    positive: str | None = None  # the target's value for a sale

    preset: Literal["default", "quick", "paper", "deep"] = "default"
    seed: Annotated[int, Meta(ge=0)] = 0
    workers: Positive | None = None
    race: bool | None = None
    budget: str | None = None
    windows_per_task: Positive | None = None
    scheduler: str | None = None
    true_rate: Rate | dict[str, Rate] | None = None
    horizon: str | None = None
    promotion: Literal["automatic", "manual"] = "automatic"
    trusted: tuple[str, ...] = ()

    matrix: Matrix = Matrix()
    validation: ValidationSettings = ValidationSettings()
    context: ContextSettings = ContextSettings()
    dsp: DspSettings = DspSettings()
    store: StoreSettings = StoreSettings()
    services: ServiceSettings = ServiceSettings()

    def __post_init__(self) -> None:
        for duration in filter(None, (self.budget, self.horizon)):
            seconds(duration)
        if self.budget and self.preset == "paper":
            raise InputError("The paper preset has fixed recipes and windows, so it takes no budget. Try --race.")

    @property
    def state(self) -> Home:
        return Home(self.home)

    @property
    def files(self) -> tuple[Path, ...]:
        """The config's paths, where they are its source. A DSP comes first."""
        return () if self.dsp.url else self.paths

    @property
    def roles(self) -> Roles:
        return self._group(Roles)

    @property
    def reading(self) -> Reading:
        return self._group(Reading)

    @property
    def horizon_seconds(self) -> float | None:
        return seconds(self.horizon) if self.horizon else None

    def _group(self, group: type[Group]) -> Group:
        return group(**{name: getattr(self, name) for name in group.__struct_fields__})


def load_settings(config: str | Path | None = None, **flags: Any) -> Settings:
    """A flag that is None was not given. A dict for a section overrides only its own keys."""
    path = _config_path(config)
    values = _from_file(path) if path else {}
    for name, value in [*_from_environment().items(), *flags.items()]:
        if isinstance(value, dict) and name != "true_rate":
            values[name] = values.get(name, {}) | {key: item for key, item in value.items() if item is not None}
        elif value is not None:
            values[name] = _from_flag(name, value)
    values.setdefault("home", Path(".cvrflow").absolute())
    folder = path.parent if path else Path.cwd()
    try:
        # Flags' paths are absolute by now, so only the file's own are taken from its folder.
        return msgspec.convert(
            values | {"config": path},
            Settings,
            strict=False,
            dec_hook=lambda _, text: folder / Path(text).expanduser(),
        )
    except msgspec.ValidationError as error:
        problem = str(error).replace("`$.", "`").replace("Object contains unknown field", "there is no setting")
        raise InputError(f"Bad setting{f' (options, environment or {path})' if path else ''}: {problem}") from None


def _config_path(config: str | Path | None) -> Path | None:
    named = config or os.environ.get("CVRFLOW_CONFIG")
    path = Path(named or CONFIG_NAME).absolute()
    if named and not path.is_file():
        raise InputError(f"The config file {named} does not exist. `cvrflow init FILE` writes one.")
    return path if path.is_file() else None


def _from_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def _from_environment() -> dict[str, str | None]:
    return {name: os.environ.get(f"CVRFLOW_{name.upper()}") or None for name in Settings.__struct_fields__}


_LISTS = {field.name for field in structs.fields(Settings) if get_origin(field.type) is tuple}


def _from_flag(name: str, value: Any) -> Any:
    if name in _LISTS and isinstance(value, str):
        value = [item.strip() for item in value.split(",") if item.strip()]
    if name == "true_rate" and isinstance(value, str) and "=" in value:
        pairs = (pair.rpartition("=") for pair in value.split(","))
        return {traffic.strip(): rate.strip() for traffic, _, rate in pairs}
    if name == "paths":
        return [Path(item).absolute() for item in value]
    return Path(value).expanduser().absolute() if name in ("home", "sales") else value
