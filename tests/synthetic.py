"""Small synthetic click logs with a known signal."""

import numpy as np
import pandas as pd
import pyarrow as pa

from cvrflow.components.data.rows import Rows
from cvrflow.components.data.schema import Schema

START = pd.Timestamp("2024-01-01")


def click_log(n=6000, rate=0.1, seed=0, signal=1.0, traffic=(), delay=None):
    """One click a second. `delay` is the mean number of seconds until a sale; with it comes a sale time."""
    world, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    log = pd.DataFrame({"click_time": START + pd.to_timedelta(np.arange(n), unit="s")})
    margin = np.zeros(n)
    for name, levels in {"country": 12, "campaign": 40, "browser": 4}.items():
        popularity = 1 / np.arange(1, levels + 1)
        codes = rng.choice(levels, n, p=popularity / popularity.sum())
        log[name] = [f"{name}-{code}" for code in codes]
        margin += world.normal(0, 0.8, levels)[codes]
    log["bid"] = rng.normal(1, 0.3, n).round(2)
    odds = np.exp(signal * (margin + log["bid"].to_numpy()))
    odds *= rate / (1 - rate) / odds.mean()
    if traffic:
        log["traffic"] = rng.choice(traffic, n)
    log["sale"] = (rng.random(n) < odds / (1 + odds)).astype(int)
    if delay:
        wait = pd.to_timedelta(rng.exponential(delay, n).round(), unit="s")
        log["sale_time"] = (log["click_time"] + wait).where(log["sale"] == 1)
    return log


def rows_of(log, categories=("country", "campaign", "browser"), numbers=("bid",)):
    """Rows as a snapshot would hold them."""
    coded = [np.unique(log[name].astype(str).to_numpy(str), return_inverse=True) for name in categories]
    codes = np.array([inverse for _, inverse in coded], np.int32).reshape(len(categories), len(log))

    def seconds(name):
        return ((log[name] - pd.Timestamp(0)) / pd.Timedelta("1s")).to_numpy(float, na_value=np.nan, copy=True)

    timed, late = "click_time" in log, "sale_time" in log
    return Rows(
        codes=np.ascontiguousarray(codes.T),
        numbers=np.array(log[list(numbers)].to_numpy(float), order="C"),
        label=log["sale"].to_numpy() == 1,
        weight=np.ones(len(log)),
        time=seconds("click_time") if timed else np.arange(len(log), dtype=float),
        sale_time=seconds("sale_time") if late else np.full(len(log), np.nan),
        sizes=tuple(len(levels) for levels, _ in coded),
        levels=tuple(pa.array(levels.tolist(), pa.string()) for levels, _ in coded),
        schema=Schema(
            time="click_time" if timed else None,
            sale_time="sale_time" if late else None,
            categories=tuple(categories),
            numbers=tuple(numbers),
        ),
    )


def click_rows(n=6000, **options):
    return rows_of(click_log(n, **options))
