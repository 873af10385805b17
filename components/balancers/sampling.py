"""`none`, `under`, `over` and `both`, as in Matos et al. (2019). They copy no row and only change weights."""

from typing import Any

import numpy as np
from msgspec import Struct
from numpy.random import Generator

from cvrflow.components.balancers.draws import classes, drawn
from cvrflow.components.data.rows import Rows


class Keep(Struct, frozen=True, forbid_unknown_fields=True):
    def resample(self, rows: Rows, rng: Generator) -> Rows:
        return rows


class Undersample(Struct, frozen=True, forbid_unknown_fields=True):
    """The minority, and as many rows of the majority, drawn without replacement."""

    def resample(self, rows: Rows, rng: Generator) -> Rows:
        from imblearn.under_sampling import RandomUnderSampler

        return _sampled(RandomUnderSampler, rows, rng)


class Oversample(Struct, frozen=True, forbid_unknown_fields=True):
    """All rows, and further draws of the minority until it equals the majority."""

    def resample(self, rows: Rows, rng: Generator) -> Rows:
        from imblearn.over_sampling import RandomOverSampler

        return _sampled(RandomOverSampler, rows, rng)


class SampleBoth(Struct, frozen=True, forbid_unknown_fields=True):
    """As many rows as before, each from either class with equal chance, like ROSE's `ovun.sample`."""

    def resample(self, rows: Rows, rng: Generator) -> Rows:
        if not rows.has_both_classes:
            return rows
        minority, majority = classes(rows)
        few = int(np.clip(rng.binomial(len(rows), 0.5), 1, len(rows) - 1))
        return drawn(rows, np.concatenate([rng.choice(minority, few), rng.choice(majority, len(rows) - few)]))


def _sampled(sampler_class: Any, rows: Rows, rng: Generator) -> Rows:
    """The sampler sees the labels and a placeholder for the features, and says which rows it drew."""
    if not rows.has_both_classes:
        return rows
    sampler = sampler_class(random_state=int(rng.integers(2**32)))
    sampler.fit_resample(np.zeros((len(rows), 1), np.int8), rows.label.astype(np.int32))
    return drawn(rows, sampler.sample_indices_)
