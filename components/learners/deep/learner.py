"""XGBDeepFM (An and Ren, 2020) and its relatives: one learner whose parameters switch the parts on."""

from importlib.util import find_spec
from typing import Annotated, ClassVar

from msgspec import Meta, Struct
from numpy.random import Generator

from cvrflow.components.data.rows import Rows
from cvrflow.components.errors import InputError
from cvrflow.components.learners.deep.network import Architecture
from cvrflow.components.learners.deep.predictor import DeepPredictor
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
    linear_speed: Annotated[float, Meta(gt=0)] = 10.0  # times the learning rate, for the per-level weights
    l2: Annotated[float, Meta(ge=0)] = 1e-5
    batch_size: Count | None = None
    epochs: Count = 20
    patience: Count = 2
    validation: Share = 0.125

    order: ClassVar[Order] = "time"
    takes_missing: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if find_spec("torch") is None:
            raise InputError("The deep learners need PyTorch, the extra cvrflow[deep]. Install it: pip install torch")
        if not (self.linear or self.fm or self.dnn or self.xgb or self.cin):
            raise InputError("A network needs at least one of linear, fm, dnn, xgb and cin")
        if (self.products or self.pretrain) and not self.dnn:
            raise InputError("`products` and `pretrain` feed the hidden layers, so they need `dnn`")

    def batch_for(self, rows: int) -> int:
        """A short log gets smaller batches, or its epochs would be a few steps long."""
        return self.batch_size or min(max(rows // 40, 32), 1024)

    def fit(self, rows: Rows, rng: Generator) -> DeepPredictor:
        from cvrflow.components.learners.deep.fitting import fit_deep  # PyTorch is slow to import

        return fit_deep(self, rows, rng)

    def architecture(self, fields: int, embedded: int, leaves: int) -> Architecture:
        return Architecture(
            fields=fields,
            embedded=embedded,
            size=self.embedding,
            linear=self.linear,
            leaves=leaves,
            fm=self.fm,
            layers=self.layers if self.dnn else (),
            products=self.products,
            effects=self.pretrain,
            cin=self.cin_layers if self.cin else (),
        )
