"""Write a config that pins what was inferred from a log."""

import json
import os
from pathlib import Path
from typing import Any

from cvrflow.components.data.schema import Schema
from cvrflow.components.errors import InputError
from cvrflow.infra.files.read import as_source
from cvrflow.infra.files.source import dataset_name, open_log
from cvrflow.infra.home import replacing
from cvrflow.infra.settings import CONFIG_NAME, Settings, load_settings

_PASSED_ON = ("encoding", "separator", "date_order", "decimal", "positive", "horizon", "true_rate", "preset", "seed")
_ADVICE = """\
# More settings, with examples:
# preset = "quick"    # default, quick, paper or deep
# true_rate = 0.005   # the share of all clicks that sell, if the log is a sample
# horizon = "7d"      # how long after a click a sale still counts

[validation]
# min_rows = 10000
# sales_ratio = [0.001, 0.05]   # without it, the last good snapshot sets the range
"""


def init(path: Any, config: str | Path | None = None, **flags: Any) -> Path:
    """Write `config`, or ./cvrflow.toml, for the log at `path`. An existing file is never overwritten."""
    target = Path(config or os.environ.get("CVRFLOW_CONFIG") or CONFIG_NAME).absolute()
    try:
        target.touch(exist_ok=False)  # claims the name, and is the empty config that the settings start from
    except FileExistsError:
        raise InputError(f"{target} already exists. Edit it, remove it, or name another with --config.") from None
    except FileNotFoundError:
        raise InputError(f"The folder {target.parent} does not exist. Make it, or change --config.") from None
    try:
        settings = load_settings(target, **flags)
        paths = [item.absolute() for item in as_source(path)]
        text = _config(paths, open_log(paths, settings, compact=True).schema, settings, target.parent)
        with replacing(target) as partial:
            partial.write_text(text, encoding="utf-8")
    except BaseException:
        target.unlink()
        raise
    return target


def _config(paths: list[Path], schema: Schema, settings: Settings, folder: Path) -> str:
    def near(path: Path) -> str:
        return str(path.relative_to(folder) if path.is_relative_to(folder) else path)

    source = {
        "dataset": dataset_name(paths, settings),
        "paths": [near(path) for path in paths],
        "sales": settings.sales and near(settings.sales),
    }
    # With a separate log of sales, the target and the sale time are made by the join.
    outcome = settings if settings.sales else schema
    roles = {
        "target": outcome.target,
        "time": schema.time,
        "traffic": schema.traffic,
        "sale_time": outcome.sale_time,
        "id": schema.id,
        "features": schema.features,
        "numeric": schema.numbers,
        "ignore": settings.ignore,
    }
    given = {name: value for name in _PASSED_ON if (value := getattr(settings, name)) != getattr(Settings(), name)}
    if schema.date_order:
        given["date_order"] = schema.date_order
    if schema.decimal != ".":
        given["decimal"] = schema.decimal
    left_out = "".join(f"# Left out: {_toml(name)} ({reason})\n" for name, reason in schema.excluded.items())
    sections = [
        "# Options and CVRFLOW_* variables override these settings. Paths start from this file's folder.\n",
        f"# Champions are kept under the dataset's name, whatever later files are called.\n{_pairs(source)}",
        f"# Column roles. Features are categories, unless they are numeric.\n{_pairs(roles)}{left_out}",
        _pairs(given),
        _ADVICE,
    ]
    return "\n".join(filter(None, sections))


def _pairs(values: dict[str, Any]) -> str:
    return "".join(f"{name} = {_toml(value)}\n" for name, value in values.items() if value)


def _toml(value: Any) -> str:
    """JSON's strings, numbers and arrays are TOML's too, but for one control character."""
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_toml(key)} = {_toml(item)}' for key, item in value.items())} }}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
