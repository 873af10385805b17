"""Equation 1 of An and Ren (2020), written once for PyTorch, which trains it, and for NumPy, which scores it."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, Protocol

import numpy as np
from msgspec import Struct
from numpy.random import Generator
from numpy.typing import NDArray

Array = Any  # of NumPy or of PyTorch
Weights = dict[str, NDArray[np.float32]]
_SPREAD = 0.01  # of new embeddings
_PRODUCT_SPREAD = 0.05  # or the layers would read inner products of next to nothing


class Architecture(Struct, frozen=True, kw_only=True):
    """A row comes as slots: one per field, the embedded fields first, and then one per tree."""

    fields: int
    embedded: int
    size: int  # of an embedding
    linear: bool = False
    leaves: int = 0  # how many slots the trees have
    fm: bool = False
    layers: tuple[int, ...] = ()
    products: bool = False  # the layers also read each pair's inner product
    effects: bool = False  # the layers also read each field's linear weight
    cin: tuple[int, ...] = ()

    @property
    def embeds(self) -> bool:
        return bool(self.fm or self.layers or self.cin)


class Operations(Protocol):
    """The few things that the two libraries spell differently."""

    def take(self, table: Array, slots: Array) -> Array:
        """table[slots]"""

    def columns(self, matrix: Array, columns: NDArray[np.int64]) -> Array:
        """matrix[:, columns]"""

    def join(self, matrices: Sequence[Array]) -> Array:
        """Side by side."""

    def hidden(self, inputs: Array, weight: Array, bias: Array) -> Array:
        """A ReLU layer, with dropout in training."""


def log_odds(net: Architecture, weights: Mapping[str, Array], slots: Array, ops: Operations) -> Array:
    """The sum of the parts' outputs for each row."""
    rows, terms = len(slots), []
    if net.linear:
        terms.append(ops.take(weights["effects"], slots[:, : net.fields]).sum(1))
    if net.leaves:
        terms.append(ops.take(weights["leaves"], slots[:, net.fields :]).sum(1))
    if net.embeds:
        embedded = slots[:, : net.embedded]
        vectors = ops.take(weights["embeddings"], embedded)
        flat = vectors.reshape(rows, net.embedded * net.size)
    if net.fm:
        # Every pair's inner product, as half of the sum's square less the squares.
        total, table = vectors.sum(1), weights["embeddings"]
        small_table = len(table) < rows * net.embedded
        squares = ops.take((table * table).sum(1), embedded) if small_table else flat * flat
        terms.append(0.5 * ((total * total).sum(1) - squares.sum(1)))
    if net.layers:
        inputs = [flat]
        if net.products:
            inputs.append(ops.columns((vectors @ vectors.swapaxes(1, 2)).reshape(rows, -1), _pairs(net.embedded)))
        if net.effects:
            inputs.append(ops.take(weights["effects"], embedded))
        signal = ops.join(inputs) if len(inputs) > 1 else flat
        for layer in range(len(net.layers)):
            signal = ops.hidden(signal, weights[f"layer{layer}"], weights[f"bias{layer}"])
        terms.append(signal @ weights["output"])
    if net.cin:
        terms.append(_compressed_interactions(net, weights, vectors))
    return sum(terms, weights["bias"])


def _compressed_interactions(net: Architecture, weights: Mapping[str, Array], vectors: Array) -> Array:
    """xDeepFM's CIN (Lian and others, 2018), with one line per row and embedding dimension."""
    first = maps = vectors.swapaxes(1, 2).reshape(-1, net.embedded)
    output = 0
    for layer in range(len(net.cin)):
        kernel, readout = weights[f"cin{layer}"], weights[f"readout{layer}"]
        # The maps are linear in the kernel, so the readout folds into it and the last layer's maps are never built.
        output = output + maps @ (kernel @ readout).reshape(-1, net.embedded)
        if layer + 1 < len(net.cin):
            maps = (maps[:, :, None] @ first[:, None, :]).reshape(len(first), -1) @ kernel
    return (output * first).reshape(len(vectors), -1).sum(1)


@cache
def _pairs(fields: int) -> NDArray[np.int64]:
    return np.flatnonzero(np.triu(np.ones((fields, fields)), 1))


def new_weights(net: Architecture, starts: NDArray[np.int64], rate: float, rng: Generator) -> Weights:
    """A network that starts out predicting the training rate. `starts` is as in `Fields`."""

    def dense(inputs: int, *outputs: int) -> Array:
        return rng.uniform(-1, 1, (inputs, *outputs)) / np.sqrt(inputs)

    weights = {"bias": np.array([np.log(rate / (1 - rate))])}
    if net.linear or net.effects:
        weights["effects"] = np.zeros(starts[-1])
    if net.leaves:
        weights["leaves"] = np.zeros(net.leaves)
    if net.embeds:
        spread = _PRODUCT_SPREAD if net.products else _SPREAD
        weights["embeddings"] = rng.normal(0, spread, (starts[net.embedded], net.size))
    width = net.embedded * (net.size + net.effects) + net.products * len(_pairs(net.embedded))
    for layer, units in enumerate(net.layers):
        weights[f"layer{layer}"], weights[f"bias{layer}"] = dense(width, units), np.zeros(units)
        width = units
    if net.layers:
        weights["output"] = dense(width)
    for layer, (before, maps) in enumerate(zip((net.embedded, *net.cin), net.cin, strict=False)):
        weights[f"cin{layer}"], weights[f"readout{layer}"] = dense(before * net.embedded, maps), dense(maps)
    return {name: array.astype(np.float32) for name, array in weights.items()}
