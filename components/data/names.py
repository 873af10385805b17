"""Columns' names, matched whatever their letter case, spaces and punctuation."""

import re
from collections.abc import Collection, Iterable
from difflib import get_close_matches

from cvrflow.components.errors import InputError


def name_key(name: str) -> str:
    """
    >>> name_key(" Click Time"), name_key("click_time"), name_key("clickTime")
    ('clicktime', 'clicktime', 'clicktime')
    """
    return re.sub(r"[\s_-]+", "", name.casefold())


def find_column(names: Collection[str], wanted: str) -> str | None:
    """The column of exactly that name, or else the only one that is spelled alike."""
    if wanted in names:
        return wanted
    alike = [name for name in names if name_key(name) == name_key(wanted)]
    return alike[0] if len(alike) == 1 else None


def called(names: Collection[str], usual: Iterable[str]) -> list[str]:
    """The columns that have one of the usual names, the most usual first."""
    return [name for wanted in usual for name in names if name_key(name) == name_key(wanted)]


def require_column(names: Collection[str], wanted: str, option: str) -> str:
    found = find_column(names, wanted)
    if found is None:
        hint = "".join(f' Did you mean "{name}"?' for name in get_close_matches(wanted, names, 1))
        raise InputError(f'{option} names "{wanted}", but there is no such column.{hint} The log has {listed(names)}.')
    return found


def unnamed(position: int) -> str:
    """What a column without a header is called."""
    return f"(column {position + 1})"


def is_unnamed(name: str) -> bool:
    return re.fullmatch(r"\(column \d+\)", name) is not None


def listed(texts: Iterable[str], most: int = 30) -> str:
    """
    >>> listed("abc", most=2)
    '"a", "b" and 1 more'
    """
    quoted = [f'"{text[:60]}"' for text in texts]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")
