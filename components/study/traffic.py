"""One traffic type's clicks, weighted to their true rate and ready for windows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from cvrflow.components.data.rows import Rows
from cvrflow.components.data.snapshot import Snapshot
from cvrflow.components.durations import spell
from cvrflow.components.errors import InputError
from cvrflow.components.model.card import ModelCard
from cvrflow.components.model.recipe import digest, generator
from cvrflow.components.study.delays import exposure, final_rate, known_sales, within_horizon

TrueRate = float | Mapping[str, float] | None


@dataclass(frozen=True, eq=False)
class Traffic:
    name: str
    rows: Rows
    snapshot: Snapshot
    digest: str  # of the rows, weights included
    basis: str  # of what a score means: models on different bases cannot be compared
    true_rate: float | None = None  # this and the horizon as they were stated, if they were
    horizon: float | None = None
    source: str = ""  # the data set's name, where a study keeps several apart
    variant: str = "collected"

    def __str__(self) -> str:
        return " ".join(filter(None, (self.name, self.source, self.variant.removeprefix("collected"))))

    @property
    def observed_until(self) -> float:
        return self.snapshot.observed_until

    @property
    def rate(self) -> float:
        """With the sales still to come."""
        if self.true_rate and not self.rows.has_both_classes:  # no weights can scale these
            return self.true_rate
        return final_rate(self.rows, self.observed_until)

    @property
    def knows_true_rate(self) -> bool:
        return bool(self.true_rate) or self.snapshot.rates_known

    def left_unstated(self, card: ModelCard) -> list[str]:
        """The options that a model was trained with and that this command was not given."""
        schema = self.rows.schema
        options = {
            f"--true-rate {card.true_rate}": card.true_rate and not self.knows_true_rate,
            f"--horizon {spell(card.horizon or 0)}": card.horizon and schema.sale_time and not self.horizon,
        } | {f"--ignore {name}": name in schema.features for name in card.ignored}
        return [option for option, is_missing in options.items() if is_missing]

    def as_for(self, card: ModelCard) -> "Traffic":
        """On a model's own true rate and horizon, where this command names no others."""
        rate, horizon = self.true_rate if self.knows_true_rate else card.true_rate, self.horizon or card.horizon
        if (rate, horizon) == (self.true_rate, self.horizon):
            return self
        return one_traffic(self.snapshot, self.name, rate, horizon, self.source)

    def realistic(self, rate: float, seed: int) -> "Traffic":
        """Paper 1's thinning: all non-sales, and a sample of sales that makes up `rate` of the rows."""
        sales = np.flatnonzero(self.rows.label)
        wanted = round((len(self.rows) - len(sales)) * rate / (1 - rate))
        if wanted >= len(sales):
            return replace(self, variant="realistic")
        kept = ~self.rows.label
        kept[generator(seed, "realistic").choice(sales, wanted, replace=False)] = True
        rows = replace(self.rows[kept], weight=np.ones(kept.sum()))
        return replace(self, rows=rows, digest=digest(self.digest, rate, seed), true_rate=None, variant="realistic")


def traffic_of(snapshot: Snapshot, true_rate: TrueRate, horizon: float | None, source: str = "") -> list[Traffic]:
    rates = true_rate if isinstance(true_rate, Mapping) else dict.fromkeys(snapshot.traffic, true_rate or 0)
    return [one_traffic(snapshot, name, rates.get(name) or None, horizon, source) for name in snapshot.traffic]


def one_traffic(snapshot: Snapshot, name: str, rate: float | None, horizon: float | None, source: str = "") -> Traffic:
    rows, schema = snapshot.traffic[name], snapshot.schema
    horizon = horizon if schema.sale_time else None
    if horizon:
        rows = within_horizon(rows, horizon)
    if rate and rows.has_both_classes:
        rows = _at_rate(rows, rate, snapshot.observed_until)
    basis = digest(schema.target, sorted(schema.categories), sorted(schema.numbers), rate, horizon)
    return Traffic(name, rows, snapshot, digest(snapshot.digest, name, basis), basis, rate, horizon, source)


def check_true_rate(true_rate: TrueRate, types: list[str]) -> None:
    for name in true_rate if isinstance(true_rate, Mapping) else ():
        if name not in types:
            raise InputError(f'--true-rate names the traffic type "{name}", but the log has {", ".join(types)}.')


def rate_notes(snapshot: Snapshot, true_rate: TrueRate, horizon: float | None) -> list[str]:
    """What the probabilities rest on, for a person to check."""
    unstated = [name for name in snapshot.traffic if isinstance(true_rate, Mapping) and name not in true_rate]
    notes = []
    if true_rate:
        notes.append("Probabilities are scaled to the rate given by --true-rate.")
    if unstated or not true_rate:
        which = f" for {', '.join(unstated)}" if unstated else ""
        notes.append(
            f"The true rate{which} comes from the DSP's totals."
            if snapshot.rates_known
            else f"The log's own rate of sales is taken as the true rate{which}. If it is a sample, give --true-rate."
        )
    if not snapshot.schema.sale_time:
        return notes + ["--horizon has no effect, since the log has no sale time."] * bool(horizon)
    return notes + _delay_notes(snapshot, horizon)


def _delay_notes(snapshot: Snapshot, horizon: float | None) -> list[str]:
    history = snapshot.observed_until - min(rows.time[0] for rows in snapshot.traffic.values())
    delays = np.concatenate([(rows.sale_time - rows.time)[rows.label] for rows in snapshot.traffic.values()])
    unlearned = "longer delays cannot be learned from it, so probabilities may be low"
    if not horizon:
        return [f"Late sales are allowed for. The log covers {spell(history)}; sales later than that are not."]
    notes = []
    if late := np.count_nonzero(delays > horizon):
        notes.append(f"{late:,} sales came after the horizon of {spell(horizon)} and count as non-sales.")
    if history < horizon:
        notes.append(f"The history ({spell(history)}) is shorter than the horizon ({spell(horizon)}): {unlearned}.")
    return notes


def _at_rate(rows: Rows, rate: float, observed_until: float) -> Rows:
    """Scale from the final rate, not the one seen so far, or sales that are merely late would count twice."""
    exposed, sold = exposure(rows, observed_until), rows.weight[known_sales(rows, observed_until)].sum()
    factor = (sold / rate - exposed[rows.label].sum()) / exposed[~rows.label].sum()
    return replace(rows, weight=np.where(rows.label, rows.weight, rows.weight * factor))
