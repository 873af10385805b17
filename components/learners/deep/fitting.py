"""From training rows to a network: the trees, the choice of fields, and then the weights."""

from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np
from msgspec import structs
from numpy.random import Generator

from cvrflow.components.arrays import Bools, Floats, Indices
from cvrflow.components.data.rows import Rows
from cvrflow.components.errors import InputError
from cvrflow.components.learners.deep.fields import Fields
from cvrflow.components.learners.deep.network import Weights, new_weights
from cvrflow.components.learners.deep.predictor import DeepPredictor, slots_of
from cvrflow.components.learners.deep.training import Examples, train
from cvrflow.components.learners.deep.trees import early_trees, select, significant_gains

if TYPE_CHECKING:
    from cvrflow.components.learners.deep.learner import Deep

_FM_ALONE = {"linear": True, "fm": True, "layers": (), "products": False, "effects": False, "cin": ()}
_CLEARLY = 2.0  # standard errors


def fit_deep(settings: "Deep", rows: Rows, rng: Generator) -> DeepPredictor:
    started = perf_counter()
    columns = np.arange(rows.codes.shape[1] + rows.numbers.shape[1])
    if not len(columns):
        raise InputError("A network needs at least one feature.")
    newest = _newest(rows, settings.validation)
    earlier = rows[~newest]
    later = rows[newest] if newest.any() else earlier
    trees, seen_by_trees = None, 0
    if settings.xgb:
        trees, seen_by_trees = early_trees(earlier, settings.tree_share, settings.trees, settings.depth)

    def network(embedded: Indices) -> DeepPredictor:
        order = np.append(embedded, np.setdiff1d(columns, embedded))
        fields = Fields.fit(earlier, order, settings.bins, settings.min_count)
        net = settings.architecture(len(columns), len(embedded), leaves=len(trees.values) + 1 if trees else 0)
        training, validation = (
            Examples(slots_of(fields, trees, part.codes, part.numbers), part.label, part.weight)
            for part in (earlier, later)
        )
        # Leaves give away the labels that they were fitted on, so those rows get a spare slot in their place.
        training.slots[:seen_by_trees, net.fields :] = net.leaves - 1

        weights: Weights = {}
        curves = []
        for stage in [structs.replace(net, **_FM_ALONE), net] if settings.pretrain else [net]:
            carried = {name: weights[name] for name in ("effects", "embeddings") if name in weights}
            start = new_weights(stage, fields.starts, earlier.rate, rng) | carried
            weights, curve = train(stage, start, training, validation, settings, rng)
            curves.append(curve - [started, 0, 0])
        return DeepPredictor(fields, trees, net, weights, np.concatenate(curves))

    if not (settings.xgb and settings.keep_gain < 1 and (settings.fm or settings.dnn or settings.cin)):
        return network(columns)
    chosen = network(select(significant_gains(earlier, settings.trees, settings.depth), settings.keep_gain))
    if len(chosen.selected) == len(columns):
        return chosen
    # Greedy trees overlook fields that matter only together, which are just what embeddings are for.
    whole = network(columns)
    return whole if _clearly_lower(_losses(whole, later), _losses(chosen, later), later.weight) else chosen


def _newest(rows: Rows, share: float) -> Bools:
    """The rows to stop early on: the newest, or the newest of each class where a side would lack one."""
    newest = np.arange(len(rows)) >= len(rows) * (1 - share)
    if all(side.any() and not side.all() for side in (rows.label[newest], rows.label[~newest])):
        return newest
    for members in (np.flatnonzero(rows.label), np.flatnonzero(~rows.label)):
        newest[members] = np.arange(len(members)) >= min(len(members) * (1 - share), max(len(members) - 1, 1))
    return newest


def _losses(predictor: DeepPredictor, rows: Rows) -> Floats:
    margin = predictor.margin(rows.codes, rows.numbers)
    return np.logaddexp(0, np.where(rows.label, -margin, margin))


def _clearly_lower(losses: Floats, others: Floats, weight: Floats) -> bool:
    gain = others - losses
    error = np.linalg.norm(weight * (gain - np.average(gain, weights=weight)))
    return bool(weight @ gain > _CLEARLY * error)
