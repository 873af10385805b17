"""XGBDeepFM (An and Ren, 2020) and its relatives: one learner whose parameters switch the parts on."""

from importlib.util import find_spec
from time import perf_counter
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta, Struct, structs
from numpy.random import Generator

from cvrflow.components.arrays import Bools
from cvrflow.components.data.rows import Rows
from cvrflow.components.errors import InputError
from cvrflow.components.learners.deep.fields import Fields
from cvrflow.components.learners.deep.network import Architecture, new_weights
from cvrflow.components.learners.deep.predictor import DeepPredictor, slots_of
from cvrflow.components.model.protocols import Order

Count = Annotated[int, Meta(ge=1)]
Widths = Annotated[tuple[Count, ...], Meta(min_length=1)]
Share = Annotated[float, Meta(gt=0, lt=1)]


class Deep(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    linear: bool = True
    fm: bool = False
    dnn: bool = False
    xgb: bool = False
    products: bool = False  # PNN
    cin: bool = False  # xDeepFM
    pretrain: bool = False  # FNN

    embedding: Count = 8
    layers: Widths = (128, 64)
    cin_layers: Widths = (32, 32)
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.1
    bins: Annotated[int, Meta(ge=2)] = 16
    min_count: Count = 5

    trees: Count = 50
    depth: Annotated[int, Meta(ge=1, le=30)] = 4
    tree_share: Share = 0.3
    keep_gain: Annotated[float, Meta(gt=0, le=1)] = 0.99

    learning_rate: Annotated[float, Meta(gt=0)] = 0.001
    table_speed: Annotated[float, Meta(gt=0)] = 1.0
    l2: Annotated[float, Meta(ge=0)] = 1e-5
    batch_size: Count | None = None
    epochs: Count = 20
    patience: Count = 2
    validation: Share = 0.125

    order: ClassVar[Order] = "time"
    takes_missing: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if find_spec("torch") is None:
            raise InputError('The deep learners need PyTorch. Install it with: pip install "cvrflow[deep]"')
        if not (self.linear or self.fm or self.dnn or self.xgb or self.cin):
            raise InputError("A network needs at least one of linear, fm, dnn, xgb and cin")
        if (self.products or self.pretrain) and not self.dnn:
            raise InputError("`products` and `pretrain` feed the hidden layers, so they need `dnn`")

    def batch_for(self, rows: int) -> int:
        """A short log gets smaller batches, or its epochs would be a few steps long."""
        return self.batch_size or min(max(rows // 40, 32), 1024)

    def fit(self, rows: Rows, rng: Generator) -> DeepPredictor:
        from cvrflow.components.learners.deep.training import Examples, train  # PyTorch is slow to import

        if self.xgb:
            from cvrflow.components.learners.deep.trees import grow, select

        started = perf_counter()
        rows = rows[rows.weight > 0]
        newest = _newest(rows, self.validation)
        earlier = rows[~newest]
        columns = selected = np.arange(rows.codes.shape[1] + rows.numbers.shape[1])
        if not len(columns):
            raise InputError("A network needs at least one feature.")
        trees, seen_by_trees = None, 0
        if self.xgb:
            # Enough rows to hold both classes, should the earliest share not.
            seen_by_trees = max(
                int(len(earlier) * self.tree_share), int(np.argmax(earlier.label != earlier.label[0])) + 1
            )
            trees, gains = grow(earlier[:seen_by_trees], self.trees, self.depth)
            selected = select(gains, self.keep_gain)
        fields = Fields.fit(earlier, np.append(selected, np.setdiff1d(columns, selected)), self.bins, self.min_count)

        slots = slots_of(fields, trees, earlier.codes, earlier.numbers)
        no_leaf = int(fields.starts[-1]) + (len(trees.values) if trees else 0)
        # Leaves give away the labels that they were fitted on, so those rows teach only the other parts.
        slots[:seen_by_trees, len(columns) :] = no_leaf
        later = rows[newest] if newest.any() else earlier
        training = Examples(slots, earlier.label, earlier.weight)
        validation = Examples(slots_of(fields, trees, later.codes, later.numbers), later.label, later.weight)

        net = self._architecture(len(columns), len(selected))
        stages = [structs.replace(net, **_FM_ALONE), net] if self.pretrain else [net]
        weights, curves = {}, []
        for stage in stages:
            fresh = new_weights(stage, no_leaf + 1, int(fields.starts[len(selected)]), earlier.rate, rng)
            carried = {name: weights[name] for name in ("effects", "embeddings") if name in weights}
            weights, curve = train(stage, fresh | carried, training, validation, self, rng)
            curves.append(curve)
        return DeepPredictor(fields, trees, net, weights, np.concatenate(curves) - [started, 0, 0])

    def _architecture(self, fields: int, embedded: int) -> Architecture:
        return Architecture(
            fields=fields,
            embedded=embedded,
            size=self.embedding,
            linear=self.linear,
            leaves=self.xgb,
            fm=self.fm,
            layers=self.layers if self.dnn else (),
            products=self.products,
            effects=self.pretrain,
            cin=self.cin_layers if self.cin else (),
        )


_FM_ALONE = {"linear": True, "fm": True, "layers": (), "products": False, "effects": False, "cin": ()}


def _newest(rows: Rows, share: float) -> Bools:
    """The rows to stop early on: the newest, or the newest of each class where a side would lack one."""
    newest = np.arange(len(rows)) >= len(rows) * (1 - share)
    if rows[newest].has_both_classes and rows[~newest].has_both_classes:
        return newest
    for members in (np.flatnonzero(rows.label), np.flatnonzero(~rows.label)):
        newest[members] = np.arange(len(members)) >= min(len(members) * (1 - share), max(len(members) - 1, 1))
    return newest
