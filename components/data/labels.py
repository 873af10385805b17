"""The usual spellings of "sale" and "no sale"."""

import numpy as np
import pyarrow.compute as pc

from cvrflow.components.arrays import Bools
from cvrflow.components.data.columns import CellError, Column, coded
from cvrflow.components.data.names import listed, name_key
from cvrflow.components.data.values import level

_OUTCOMES = ("sale", "sold", "converted", "conversion", "click", "clicked", "purchase", "purchased", "attributed")
_YES = {"1", "+1", "1,0", "1,00", "true", "t", "yes", "y", "positive", "wahr", "ja", "vrai", "oui", *_OUTCOMES}
_NO = {"0", "0,0", "0,00", "false", "f", "no", "n", "negative", "falsch", "nein", "faux", "non"}
_NO |= {prefix + outcome for prefix in ("no", "not", "non", "un") for outcome in _OUTCOMES}
_MINUS_ONE = ("-1", "-1,0", "-1,00")
_MOST_SPELLINGS = 1000


def meaning(text: str) -> bool | None:
    """
    >>> meaning("Yes"), meaning("no sale"), meaning("-1"), meaning("pending")
    (True, False, False, None)
    """
    if text.startswith("-"):  # which `name_key` would drop
        return False if text in _MINUS_ONE else None
    if name_key(text) in _NO:
        return False
    return True if name_key(text) in _YES else None


def parse_labels(column: Column, name: str = "sale", positive: str | None = None) -> Bools:
    """Which rows are sales. With `positive`, every other value and the empty cell mean no sale.

    >>> import pyarrow as pa
    >>> parse_labels(pa.array(["1.0", "FALSE", "yes"])).tolist()
    [True, False, True]
    """
    distinct, codes = coded(column)
    if positive is not None:
        is_sale: Bools = pc.equal(pc.utf8_lower(distinct), level(positive).lower()).to_numpy(zero_copy_only=False)
        return is_sale[codes]
    spellings = distinct[:_MOST_SPELLINGS].to_pylist()
    meanings = [meaning(text) for text in spellings]
    # -1 beside 0, or a click beside a sale, is a third outcome.
    lesser = [text in _MINUS_ONE or name_key(text) in ("click", "clicked") for text in spellings]
    taken = {item for item, yields in zip(meanings, lesser, strict=True) if not yields}
    meanings = [None if yields and item in taken else item for item, yields in zip(meanings, lesser, strict=True)]
    known = np.zeros(len(distinct), bool)
    known[: len(meanings)] = [item is not None for item in meanings]
    if not known.all():
        row = int(np.argmin(known[codes]))
        raise CellError(row, _unknown(name, distinct[codes[row]].as_py(), spellings))
    return np.array(meanings, bool)[codes]


def _unknown(name: str, value: str, spellings: list[str]) -> str:
    others = listed((text for text in spellings if text and text != value), most=4)
    holds = f'holds "{value[:80]}"' if value else "is empty"
    return (
        f'column "{name}" {holds}{f" beside {others}" if others else ""}. Recode or remove such rows, say which '
        "value means a sale with --positive, or name the column that holds the outcome with --target."
    )
