"""Any imbalanced-learn sampler as a balancer."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from cvrflow.components.arrays import Bools, Floats, Indices
from cvrflow.components.balancers.draws import drawn, unit_weights
from cvrflow.components.data.rows import Rows
from cvrflow.components.encoders.median import MedianFill
from cvrflow.components.errors import CvrflowError, InputError
from cvrflow.components.learners.indicators import Indicators
from cvrflow.components.learners.outside.classes import expanded, find_class, instantiate, running, takes
from cvrflow.components.model.protocols import Balancer
from cvrflow.components.model.recipe import Part

SHORTCUTS = {"adasyn": Part("imblearn.over_sampling.ADASYN"), "tomek": Part("imblearn.under_sampling.TomekLinks")}


def external_balancer(part: Part) -> Balancer:
    part = expanded(part, SHORTCUTS)
    if not hasattr(find_class(part.name), "fit_resample"):
        raise InputError(f'"{part.name}" is not a sampler: it has no fit_resample.')
    instantiate(part, categorical_features=[0])
    return Sampler(part)


@dataclass(frozen=True)
class Sampler:
    part: Part

    def resample(self, rows: Rows, rng: Generator) -> Rows:
        if not rows.has_both_classes:
            return rows
        categories = len(rows.sizes)
        sampler = instantiate(self.part, int(rng.integers(2**31)), categorical_features=list(range(categories)))
        numbers = MedianFill.fit(rows)[1].numbers.copy()
        # SMOTEN and SMOTENC know categories. To any other sampler, codes would look like quantities.
        nominal = takes(type(sampler), "categorical_encoder")
        given = np.hstack([rows.codes, numbers]) if nominal else Indicators.fit(rows).matrix(rows.codes, numbers)
        with running(self.part):
            values, label = sampler.fit_resample(given, rows.label.astype(int))
        if len(np.unique(label)) < 2:
            raise CvrflowError(f"{self.part} left only one class. Change its parameters.")
        if hasattr(sampler, "sample_indices_"):
            return drawn(rows, sampler.sample_indices_)
        if categories and not nominal:
            raise InputError(f"{self.part} makes up rows between others, so it needs a numeric encoder such as idf.")

        values = np.asarray(values, float)
        donors, new = _donors(given, rows.label, values, label == 1, rng)
        sample = replace(rows, weight=unit_weights(rows))[donors]
        sample.codes[new], sample.numbers[new] = values[new, :categories], values[new, categories:]
        return sample[np.argsort(donors, kind="stable")]


def _donors(given: Floats, sold: Bools, values: Floats, label: Bools, rng: Generator) -> tuple[Indices, Bools]:
    """The row that lends each sampled row its time and weight: its own, or for a new row any of its class."""
    unused: dict[tuple[bytes, bool], list[int]] = {}
    for position in reversed(range(len(given))):
        unused.setdefault((given[position].tobytes(), sold[position]), []).append(position)
    matches = (unused.get((row.tobytes(), sale)) for row, sale in zip(values, label, strict=True))
    donors = np.array([match.pop() if match else -1 for match in matches])
    new = donors < 0
    for sale in (False, True):
        needy = new & (label == sale)
        donors[needy] = rng.choice(np.flatnonzero(sold == sale), needy.sum())
    return donors, new
