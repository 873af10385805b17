"""One value gets the same level, or the same number, from a file, a DataFrame, MongoDB and JSON."""

import math
import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cvrflow.components.arrays import Floats, Indices
from cvrflow.components.errors import InputError

# These patterns serve Python and Arrow alike.
_WHOLE_FLOAT = r"^(0|-?[1-9][0-9]*)\.(?:00?|0000+)$"  # 4.000 may be four thousand
_NUMBER = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"
_GAPS = " '\u2019\xa0\u202f"  # what stands between thousands, besides points and commas
_GROUPED = {
    ".": rf"^[-+]?[1-9]\d?\d?([,{_GAPS}]\d\d\d)+(\.\d*)?$",
    ",": rf"^[-+]?[1-9]\d?\d?(([.{_GAPS}]\d\d\d)+,\d*|([{_GAPS}]\d\d\d)+|\.\d\d\d(\.\d\d\d)+)$",
}
_GROUP_MARKS = {".": r"[^-+0-9.]", ",": r"[^-+0-9,]"}
_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
_SPACES = " \t\r\n\xa0"
_EXACT = 1e16  # from here on Python writes a float with an exponent

# Only where a number or a time is expected. As a category, each of these is a level like any other.
NO_VALUE: tuple[str, ...] = (
    "",
    "na",
    "n/a",
    "#n/a",
    "<na>",
    "nan",
    "nat",
    "null",
    "none",
    "\\n",
    "-",
    "?",
    "inf",
    "-inf",
)
NO_VALUE += ("infinity", "-infinity", "#div/0!", "#value!", "#ref!", "#num!", "#name?")


def level(value: Any) -> str:
    """A value's text as a category, "" if it is missing.

    >>> [level(value) for value in (42, 42.0, "42.0", "007", "NA", None, True)]
    ['42', '42', '42', '007', 'NA', '', 'true']
    """
    if isinstance(value, str):
        text = value.strip(_SPACES)
        if not text.isascii():
            return unicodedata.normalize("NFC", text)
        if text.endswith("0") and "." in text and (whole := re.match(_WHOLE_FLOAT, text)):
            return whole[1]
        return _BOOLEANS.get(text, text)
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value)
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, float | np.floating):
        if value != value:
            return ""
        return str(int(value)) if value.is_integer() and abs(float(value)) < _EXACT else repr(float(str(value)))
    if isinstance(value, np.datetime64):
        return level(value.astype("datetime64[us]").item())
    if isinstance(value, datetime):
        return (value.astimezone(UTC) if value.tzinfo else value).isoformat(" ")
    if isinstance(value, np.ndarray):
        return level(value.tolist())
    if isinstance(value, dict | list | tuple):
        return msgspec.json.encode(value, enc_hook=str).decode()
    return level(value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value))


def levels(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """`level` for a whole array of any type. The result has no nulls.

    >>> levels(pa.array([42.0, None, 0.5])).to_pylist()
    ['42', '', '0.5']
    """
    if isinstance(array, pa.ChunkedArray):
        return pa.concat_arrays([levels(chunk) for chunk in array.chunks] or [pa.array([], pa.string())])
    if pa.types.is_dictionary(array.type):
        return levels(array.dictionary).take(array.indices).fill_null("")
    text = pc.utf8_trim(texts(array), _SPACES).fill_null("")
    if (foreign := pc.invert(pc.string_is_ascii(text))).true_count:
        text = pc.replace_with_mask(text, foreign, pc.utf8_normalize(text.filter(foreign), "NFC"))
    if pc.match_substring_regex(text, _WHOLE_FLOAT).true_count:
        text = pc.replace_substring_regex(text, _WHOLE_FLOAT, r"\1")
    if not len(text) or pc.min(pc.binary_length(text)).as_py() > len("false"):
        return text
    spelled = pc.is_in(text, value_set=pa.array(list(_BOOLEANS)))
    return pc.if_else(spelled, pc.ascii_lower(text), text) if spelled.true_count else text


def texts(array: pa.Array) -> pa.Array:
    """An array of any type as text, with null for a missing value. Text stays exactly as it is."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        return texts(array.dictionary).take(array.indices)
    if kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null(), pa.bool_(), pa.date32()):
        return array.cast(pa.string())
    if pa.types.is_integer(kind):
        return array.cast(pa.string())
    if pa.types.is_floating(kind):
        # Arrow and Python spell floats alike only in this range.
        size = np.abs(array.to_numpy(zero_copy_only=False).astype(float))
        odd = pa.array(((size < 1e-4) | (size >= 1e10)) & ~np.isnan(size) | np.isinf(size))
        distinct = array.filter(odd).dictionary_encode()
        spelled = pa.array([level(value) for value in distinct.dictionary.to_numpy()], pa.string())
        text = pc.replace_with_mask(array.cast(pa.string()), odd, spelled.take(distinct.indices))
        return pc.if_else(pa.array(np.isnan(size)), None, text)
    if pa.types.is_timestamp(kind):
        text = array.cast(pa.timestamp("us"), safe=False).cast(pa.string())
        text = pc.replace_substring(text, ".000000", "")
        return pc.binary_join_element_wise(text, "+00:00", "") if kind.tz else text
    return pa.array([level(value) or None for value in array.to_pylist()], pa.string())


def cell_texts(values: list[Any]) -> pa.Array:
    """`texts` for Python values of any mix of types."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds in ({int}, {float}, {bool}):
        with suppress(OverflowError, pa.ArrowInvalid):
            return texts(pa.array(values))
    return pa.array([(value if type(value) is str else level(value)) or None for value in values], pa.string())


def number(value: Any, decimal: str = ".") -> float:
    """A value as a number, NaN if it is missing. A lone point is a decimal point whatever `decimal` says.

    >>> number("1.234,5", ","), number("1,234.5"), number(2.5, ","), number("NA")
    (1234.5, 1234.5, 2.5, nan)
    """
    if type(value) is float:
        return value if math.isfinite(value) else math.nan
    text = level(value)
    plain = text.replace("−", "-")
    if re.match(_GROUPED[decimal], plain, re.ASCII):
        plain = re.sub(_GROUP_MARKS[decimal], "", plain)
    plain = plain.replace(decimal, ".")
    if re.match(_NUMBER, plain):
        return number(float(plain))
    if text.lower() in NO_VALUE:
        return math.nan
    raise not_a_number(text, decimal)


def try_numbers(text: pa.Array, decimal: str) -> tuple[Floats, Indices]:
    """Levels as numbers, and the positions of those that are neither a number nor missing."""
    plain = text if decimal == "." else pc.replace_substring(text, decimal, ".")
    readable = pc.match_substring_regex(plain, _NUMBER)
    if readable.false_count > pc.equal(text, "").true_count:
        plain = pc.replace_substring(text, "−", "-")
        ungrouped = pc.replace_substring_regex(plain, _GROUP_MARKS[decimal], "")
        plain = pc.if_else(pc.match_substring_regex(plain, _GROUPED[decimal]), ungrouped, plain)
        plain = pc.replace_substring(plain, decimal, ".")
        readable = pc.match_substring_regex(plain, _NUMBER)
    others = np.flatnonzero(~readable.to_numpy(zero_copy_only=False))
    missing = has_no_value(text.take(others)).to_numpy(zero_copy_only=False)
    return _finite(pc.if_else(readable, plain, None).cast(pa.float64())), others[~missing]


def has_no_value(text: pa.Array) -> pa.Array:
    return pc.is_in(pc.ascii_lower(text), value_set=pa.array(NO_VALUE))


def not_a_number(text: str, decimal: str) -> InputError:
    remedy = "For decimal commas, give --decimal ','." if decimal == "." and "," in text else "Correct or empty it."
    return InputError(f'"{text[:80]}" is not a number. {remedy}')


def _finite(array: pa.Array) -> Floats:
    values = array.to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(values), values, np.nan)
