"""What the scoring server reads and writes, and the limits that it holds requests to."""

import json
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import pyarrow as pa
import pyarrow.csv
from msgspec import Meta, Struct

from cvrflow.components.errors import InputError
from cvrflow.infra.files.formats import DEEPEST_JSON, MOST_COLUMNS

MAX_BODY_BYTES = 8 * 2**20
MAX_ROWS = 10_000  # clicks or candidates in one request
MAX_COLUMNS = MOST_COLUMNS  # distinct names in one request
MAX_NESTING = DEEPEST_JSON

Click = dict[str, Any]
Body = TypeVar("Body")


class TooLargeError(InputError):
    pass


class UnreadableError(InputError):
    pass


class Score(Struct, gc=False):
    """Version 0 is the base rate of a traffic type that has no champion."""

    probability: float
    model: str
    version: int


class RankRequest(Struct, forbid_unknown_fields=True):
    """A candidate's columns take the place of the context's. Its `payout` is 1 unless given."""

    candidates: list[Click]
    context: Click = {}
    top: Annotated[int, Meta(ge=0)] | None = None


class Ranked(Struct, gc=False):
    """`index` is the candidate's position in the request, and `value` its probability times its payout."""

    index: int
    probability: float
    value: float


class Ranking(Struct):
    ranking: list[Ranked]
    model: str
    version: int


class Split(Struct):
    columns: list[str]
    data: list[list[Any]]


class Invocation(Struct):
    """MLflow's format: exactly one of these."""

    dataframe_records: list[Click] | None = None
    dataframe_split: Split | None = None
    instances: list[Click] | None = None
    inputs: list[Click] | Click | None = None


class Predictions(Struct):
    predictions: list[float]


class ChampionHealth(Struct):
    """The age is the time since the version was registered. `problem` says why it is not the registry's champion."""

    model: str
    version: int
    age_seconds: float | None
    problem: str | None


class Health(Struct):
    """Degraded means that every request is still answered, but perhaps not by the registry's champion."""

    status: Literal["ok", "degraded"]
    dataset: str
    registry: Literal["up", "down"]
    problems: list[str]
    champions: dict[str, ChampionHealth]


class Failure(Struct):
    error: str


def decode(body: bytes, decoder: "msgspec.json.Decoder[Body]") -> Body:
    try:
        return decoder.decode(body)
    except msgspec.ValidationError as error:
        raise InputError(f"The request has the wrong shape: {error}. See /openapi.json.") from None
    except (ValueError, msgspec.DecodeError) as error:
        raise UnreadableError(f"The body is not valid JSON: {error}.") from None
    except RecursionError:
        raise _too_deep() from None


def check_limits(body: bytes, clicks: list[Click], *others: Click) -> None:
    _check_size(len(clicks), len(set().union(*clicks, *others)))
    # Flat clicks have one bracket each, so counting brackets spares nearly every request the walk.
    if body.count(b"{") + body.count(b"[") - len(clicks) < MAX_NESTING:
        return
    layer: list[Any] = [*clicks, *others]
    for _ in range(MAX_NESTING):
        inner = (item for outer in layer for item in (outer.values() if isinstance(outer, dict) else outer))
        layer = [item for item in inner if isinstance(item, dict | list)]
    if layer:
        raise _too_deep()


def invoked_clicks(body: bytes, content_type: str) -> list[Click]:
    """The rows of a request in any of MLflow's tabular forms."""
    if content_type.startswith("text/csv"):
        return _csv_clicks(body)
    try:
        # MLflow's clients write a missing number as NaN, which only this parser takes.
        request = msgspec.convert(json.loads(body), Invocation)
        given = [form for form in msgspec.structs.astuple(request) if form is not None]
        match given:
            case [Split(columns, data)]:
                return [dict(zip(columns, row, strict=True)) for row in data]
            case [dict() as columns] if all(isinstance(values, list) for values in columns.values()):
                return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
            case [dict() as click]:
                return [click]
            case [list() as clicks]:
                return clicks
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise UnreadableError(f"The body is not valid JSON: {error}.") from None
    except msgspec.ValidationError as error:
        raise InputError(f"The request has the wrong shape: {error}. See /openapi.json.") from None
    except ValueError:
        raise InputError("The rows do not all have one value per column.") from None
    except RecursionError:
        raise _too_deep() from None
    raise InputError(f"Give exactly one of: {', '.join(Invocation.__struct_fields__)}.")


def _csv_clicks(body: bytes) -> list[Click]:
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
            convert_options=pyarrow.csv.ConvertOptions(default_column_type=pa.string()),
        )
        _check_size(table.num_rows, table.num_columns)
        clicks: list[Click] = table.to_pylist()
    except (pa.ArrowInvalid, UnicodeDecodeError) as error:
        raise UnreadableError(f"The body is not valid CSV: {str(error)[:200]}.") from None
    return clicks


def _check_size(rows: int, columns: int) -> None:
    if rows > MAX_ROWS:
        raise TooLargeError(f"The request has {rows:,} rows, over the limit of {MAX_ROWS:,}. Send it in parts.")
    if columns > MAX_COLUMNS:
        raise TooLargeError(f"The request has {columns:,} columns, over the limit of {MAX_COLUMNS:,}. Send fewer.")


def _too_deep() -> InputError:
    return InputError(f"A click's values are nested more than {MAX_NESTING} levels deep. Send flat columns.")
