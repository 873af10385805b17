"""A folder per study: its record, its report and its tables. Beside them, the champions' latest health."""

from datetime import UTC, datetime
from pathlib import Path

import msgspec

from cvrflow.components.errors import InputError
from cvrflow.components.model.state import check_format
from cvrflow.components.report.paper_tables import as_csv
from cvrflow.components.report.record import FORMAT, Record
from cvrflow.components.study.monitoring import Health
from cvrflow.infra.home import Home, replacing

_RECORD = "record.json"


def save_report(home: Home, record: Record) -> Path:
    folder = home.dataset(
        record.dataset, "reports", f"{datetime.fromtimestamp(record.time, UTC):%Y%m%d-%H%M%S-%f}"[:-3]
    )
    for table in record.tables:
        _write(folder / f"{table.name}.csv", as_csv(table).encode())
    _write(folder / _RECORD, msgspec.json.encode(record))
    return _draw(home, folder, record)


def latest_report(home: Home, dataset: str) -> Path:
    """The newest study's report, drawn again with the newest monitoring."""
    records = sorted(home.dataset(dataset, "reports").glob(f"*/{_RECORD}"))
    if not records:
        raise InputError(f'The dataset "{dataset}" has no study in {home.path}. Run `cvrflow study` first.')
    document = msgspec.json.decode(records[-1].read_bytes())
    check_format(f"The study record {records[-1]}", document["format"], FORMAT)
    return _draw(home, records[-1].parent, msgspec.convert(document, Record))


def reported_datasets(home: Home) -> list[str]:
    """Those that have a study, the most recently studied first."""
    newest_first = sorted(home.path.glob(f"datasets/*/reports/*/{_RECORD}"), key=lambda path: path.parent.name)[::-1]
    latest = {path.parents[2]: path for path in reversed(newest_first)}
    return [msgspec.json.decode(path.read_bytes())["dataset"] for path in newest_first if path in latest.values()]


def save_health(home: Home, dataset: str, health: dict[str, Health]) -> None:
    _write(home.dataset(dataset) / "health.json", msgspec.json.encode(health))


def load_health(home: Home, dataset: str) -> dict[str, Health]:
    path = home.dataset(dataset) / "health.json"
    return msgspec.json.decode(path.read_bytes(), type=dict[str, Health]) if path.exists() else {}


def _draw(home: Home, folder: Path, record: Record) -> Path:
    from cvrflow.components.report.page import render  # Matplotlib is slow to import

    return _write(folder / "report.html", render(record, load_health(home, record.dataset)).encode())


def _write(path: Path, content: bytes) -> Path:
    with replacing(path) as partial:
        partial.write_bytes(content)
    return path
