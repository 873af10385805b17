"""A synthetic ad market with paper 1's nine attributes. Each hour is a pure function of the seed."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from cvrflow.components.arrays import Bools, Floats, Indices
from cvrflow.infra.dsp.settings import Stream
from cvrflow.infra.dsp.timeline import Block, as_json, iso_times

HOUR = 3600
TRAFFIC = np.array(["BEST", "TEST"])
# Within the ranges of paper 1's Table II. Campaigns are those running at one time.
LEVELS = {
    "country": 200,
    "region": 23,
    "browser": 14,
    "operator": 400,
    "vertical": 5,
    "campaign": 800,
    "special": 600,
    "account": 9,
    "manager": 22,
}
_EFFECTS = {"country": 0.8, "browser": 0.5, "operator": 0.4, "vertical": 0.4, "special": 0.3, "account": 0.6}
_INTERACTIONS = {("region", "vertical"): 0.55, ("browser", "account"): 0.35}
_CAMPAIGN_EFFECT = 0.8
_LONGEST_DELAY = 10  # in mean delays


@dataclass(frozen=True, kw_only=True)
class Scenario:
    seed: int = 0
    start: float = 1_704_067_200  # 2024-01-01
    clicks_per_hour: int = 7500
    test_share: float = 0.4
    best_rate: float = 0.03
    test_rate: float = 0.015
    delay: float = 1200  # mean seconds from click to sale
    click_share: float = 1  # of the redirects, how many the DSP hands out
    sale_share: float = 1
    drift_after: float = math.inf  # seconds from the start until the effects change and the rates fall


@dataclass(frozen=True)
class Truth:
    rate: float  # of the clicks, how many end in a sale
    pending: float  # of those sales, how many are still to come


@dataclass(frozen=True, eq=False)
class _Clicks:
    """Parallel arrays: the attributes' codes, and what only the market knows."""

    columns: dict[str, NDArray[Any]]

    def __getitem__(self, index: Bools | Indices) -> "_Clicks":
        return _Clicks({name: values[index] for name, values in self.columns.items()})


class World:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.name = f"sim{crc32(repr(scenario).encode()):08x}"
        self.start = scenario.start
        self.clicks_per_second = scenario.clicks_per_hour / HOUR
        self._hours_back = math.ceil(_LONGEST_DELAY * scenario.delay / HOUR)

        rng = np.random.default_rng([scenario.seed, 0])
        self._region_of = rng.permutation(LEVELS["country"]) % LEVELS["region"]
        self._lifetime = rng.uniform(2, 14, LEVELS["campaign"]) * 24 * HOUR
        self._age = rng.random(LEVELS["campaign"]) * self._lifetime
        self._quality = rng.normal(0, _CAMPAIGN_EFFECT, 100_003)
        self._effects = [
            {
                names: rng.normal(0, spread, [LEVELS[name] for name in names])
                for names, spread in ({(name,): s for name, s in _EFFECTS.items()} | _INTERACTIONS).items()
            }
            for _era in ("before drift", "after drift")
        ]
        self._intercepts = self._fit_intercepts(rng)

        self._hour = lru_cache(16)(self._draw_hour)
        self._sold = lru_cache(self._hours_back + 64)(self._sold_in)
        self._blocks = {"redirects": lru_cache(16)(self._encode), "sales": lru_cache(256)(self._encode)}

    def index(self, now: float) -> int:
        return int((now - self.start) // HOUR)

    def block(self, stream: Stream, index: int) -> Block:
        return self._blocks[stream](stream, index)

    def happened(self, stream: Stream, index: int) -> tuple[Floats, NDArray[np.str_]]:
        times, events = self._events(stream, index)
        return times, TRAFFIC[events.columns["traffic"]]

    def truth(self, since: float, until: float) -> dict[str, Truth]:
        """By traffic type, for all clicks in a time range, whether handed out or not."""
        clicks = _joined([self._hour(index) for index in range(self.index(since), self.index(until) + 1)]).columns
        found = {}
        for code, traffic in enumerate(TRAFFIC.tolist()):
            chosen = (clicks["traffic"] == code) & (clicks["time"] >= since) & (clicks["time"] <= until)
            sale_time = clicks["sale_time"][chosen]
            sold = sale_time[~np.isnan(sale_time)]
            found[traffic] = Truth(len(sold) / len(sale_time), float(np.mean(sold > until)))
        return found

    def _draw_attributes(self, rng: np.random.Generator, time: Floats) -> dict[str, NDArray[Any]]:
        def popular(levels: int, skew: float) -> Indices:
            share = np.arange(1.0, levels + 1) ** -skew
            return rng.choice(levels, len(time), p=share / share.sum())

        test = rng.random(len(time)) < self.scenario.test_share
        country, account = popular(LEVELS["country"], 1.2), popular(LEVELS["account"], 1)
        # Each type has its own slots. When a slot's campaign ends, a new one takes it.
        slot = 2 * popular(LEVELS["campaign"] // 2, 1.1) + test
        generation = ((time - self.start + self._age[slot]) // self._lifetime[slot]).astype(np.int64)
        campaign = slot + LEVELS["campaign"] * (generation + 1)
        return {
            "time": time,
            "traffic": test.astype(np.int64),
            "country": country,
            "region": self._region_of[country],
            "browser": popular(LEVELS["browser"], 1.4),
            "operator": np.where(rng.random(len(time)) < 0.3, 0, (2 * country + 1 + popular(4, 1)) % 400),
            "vertical": campaign * 7919 % 101 % LEVELS["vertical"],
            "campaign": campaign,
            "special": popular(LEVELS["special"], 1.2),
            "account": account,
            "manager": (3 * account + popular(4, 1)) % LEVELS["manager"],
        }

    def _margin(self, clicks: dict[str, NDArray[Any]], era: int) -> Floats:
        margin: Floats = self._quality[(clicks["campaign"] + 50_000 * era) % len(self._quality)]
        for names, effect in self._effects[era].items():
            margin = margin + effect[tuple(clicks[name] for name in names)]
        return margin

    def _fit_intercepts(self, rng: np.random.Generator) -> Floats:
        """By era and traffic type, the intercept that gives the scenario's rate."""
        clicks = self._draw_attributes(rng, self.start + rng.random(30_000) * 24 * HOUR)
        intercepts = np.zeros((2, 2))
        for era, fall in enumerate((1, 0.7)):
            margin = self._margin(clicks, era)
            for code, rate in enumerate((self.scenario.best_rate, self.scenario.test_rate)):
                own = margin[clicks["traffic"] == code]
                for _ in range(12 if len(own) else 0):
                    intercepts[era, code] += np.log(fall * rate / _chance(own + intercepts[era, code]).mean())
        return intercepts

    def _draw_hour(self, index: int) -> _Clicks:
        scenario = self.scenario
        rng = np.random.default_rng([scenario.seed, 1, index % 2**32])  # hours before the start have late sales
        n = rng.poisson(scenario.clicks_per_hour * (1 - 0.3 * math.cos(2 * math.pi * (index - 3) / 24)))
        time = self.start + index * HOUR + np.sort(rng.integers(0, HOUR * 1000, n)) / 1000
        clicks = self._draw_attributes(rng, time)
        before, after = (self._margin(clicks, era) + self._intercepts[era, clicks["traffic"]] for era in (0, 1))
        sold = rng.random(n) < _chance(np.where(time - self.start < scenario.drift_after, before, after))
        # Half of the buyers decide at once, and the others come back later.
        wait = np.minimum(rng.exponential(rng.choice([0.1, 1.9], n)), _LONGEST_DELAY) * scenario.delay
        return _Clicks(
            clicks
            | {
                "id": index * 10**7 + np.arange(n),
                "sale_time": np.where(sold, time + wait.round(3), np.nan),
                "redirects": rng.random(n) < scenario.click_share,
                "sales": rng.random(n) < scenario.sale_share,
            }
        )

    def _sold_in(self, index: int) -> _Clicks:
        clicks = self._hour(index)
        return clicks[~np.isnan(clicks.columns["sale_time"])]

    def _events(self, stream: Stream, index: int) -> tuple[Floats, _Clicks]:
        if stream == "redirects":
            return self._hour(index).columns["time"], self._hour(index)
        sold = _joined([self._sold(hour) for hour in range(index - self._hours_back, index + 1)])
        sold = sold[(sold.columns["sale_time"] - self.start) // HOUR == index]
        sold = sold[np.argsort(sold.columns["sale_time"], kind="stable")]
        return sold.columns["sale_time"], sold

    def _encode(self, stream: Stream, index: int) -> Block:
        times, events = self._events(stream, index)
        handed_out = events.columns[stream]
        values = events[handed_out].columns
        columns = {
            "click_id": [f"{self.name}-{number:012}" for number in values["id"].tolist()],
            "click_time": iso_times(values["time"]).to_pylist(),
            "traffic": TRAFFIC[values["traffic"]].tolist(),
        }
        for name in LEVELS:
            numbered = name in ("campaign", "manager")
            columns[name] = (values[name] if numbered else _names(name)[values[name]]).tolist()
        if stream == "sales":
            columns["sale_time"] = iso_times(values["sale_time"]).to_pylist()
        return Block(times[handed_out], as_json(columns))


@lru_cache
def _names(attribute: str) -> NDArray[np.object_]:
    return np.array([f"{attribute}-{code}" for code in range(LEVELS[attribute])], object)


def _chance(margin: Floats) -> Floats:
    chance: Floats = 1 / (1 + np.exp(-margin))
    return chance


def _joined(parts: list[_Clicks]) -> _Clicks:
    return _Clicks({name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns})
