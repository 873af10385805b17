"""Durations as people write them: 90s, 10m, 12h, 7d, 2w."""

import re

from cvrflow.components.errors import InputError

_UNITS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}


def seconds(duration: str) -> float:
    """
    >>> seconds("1.5h")
    5400.0
    """
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([wdhms])", duration.strip().lower())
    if not match or float(match[1]) == 0:
        raise InputError(f'"{duration}" is not a duration. Write one like 90s, 10m, 12h, 7d or 2w.')
    return float(match[1]) * _UNITS[match[2]]


def spell(span: float) -> str:
    """
    >>> spell(5400)
    '1.5h'
    """
    unit = next((unit for unit in "dhm" if span >= _UNITS[unit]), "s")
    return f"{round(span / _UNITS[unit], 1):g}{unit}"
