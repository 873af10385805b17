"""Adam with early stopping, in PyTorch: on CUDA when there is a device, otherwise on one thread."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional
from torch.optim.adam import adam

from cvrflow.components.arrays import Bools, Codes, Floats, Indices
from cvrflow.components.errors import CvrflowError
from cvrflow.components.learners.deep.network import Architecture, Weights, log_odds

if TYPE_CHECKING:
    from cvrflow.components.learners.deep.learner import Deep

_BLOCK = 2048  # validation rows at a time
_ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "fused": True, "maximize": False, "amsgrad": False}


@dataclass(frozen=True, eq=False)
class Examples:
    slots: Codes
    label: Bools
    weight: Floats

    def on(self, device: torch.device) -> list[Tensor]:
        """Slots, labels, and weights that add up to 1."""
        shares = (self.weight / self.weight.sum()).astype(np.float32)
        arrays = np.ascontiguousarray(self.slots), self.label.astype(np.float32), shares
        return [torch.from_numpy(array).to(device) for array in arrays]


def train(
    net: Architecture, start: Weights, training: Examples, validation: Examples, settings: "Deep", rng: Generator
) -> tuple[Weights, Floats]:
    """The averaged weights at the epoch with the lowest validation loss, and per epoch the clock and both losses."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    rows = len(training.label)
    batch_size = min(settings.batch_for(rows), rows)
    with _one_thread(), torch.enable_grad():
        weights = {name: torch.tensor(array, device=device, requires_grad=True) for name, array in start.items()}
        optimiser = _Adam(weights, settings, scale=batch_size / rows)
        average = _Average(weights, steps_per_epoch=rows // batch_size)
        dropping = _Torch(device, settings.dropout, batch_size * max(net.layers, default=0), rng)
        scoring = _Torch(device, 0, 0, rng)
        examples, held_out = training.on(device), validation.on(device)
        best, lowest, waited, curve = start, math.inf, 0, []
        for epoch in range(settings.epochs):
            order = torch.from_numpy(rng.permutation(rows)).to(device)
            slots, label, share = (column.index_select(0, order) for column in examples)
            margins = []
            for batch in zip(slots.split(batch_size), label.split(batch_size), share.split(batch_size), strict=True):
                margin = log_odds(net, weights, batch[0], dropping)
                margins.append(margin.detach())
                # The log loss's own gradient, so that the loss is computed once an epoch and not in every step.
                optimiser.step(margin, margins[-1].sigmoid().sub_(batch[1]).mul_(batch[2]))
                average.follow(weights)
            checks = [log_odds(net, average.weights, block, scoring) for block in held_out[0].split(_BLOCK)]
            losses = _loss(margins, label, share), _loss(checks, *held_out[1:])
            _check_finite(losses, weights, epoch, settings.learning_rate)
            curve.append((perf_counter(), *losses))
            waited += 1
            if losses[1] < lowest:
                lowest, waited = losses[1], 0
                best = {name: weight.cpu().numpy().copy() for name, weight in average.weights.items()}
            if waited >= settings.patience:
                break
    return best, np.array(curve)


def _loss(margins: list[Tensor], label: Tensor, share: Tensor) -> float:
    return float(functional.binary_cross_entropy_with_logits(torch.cat(margins), label, share, reduction="sum"))


def _check_finite(losses: tuple[float, float], weights: dict[str, Tensor], epoch: int, learning_rate: float) -> None:
    # Adam's steps are bounded, so a run that has blown up may stay just short of overflowing.
    if not (losses[0] < 1e4 and losses[1] < 1e4 and all(weight.isfinite().all() for weight in weights.values())):
        raise CvrflowError(
            f"Training diverged in epoch {epoch + 1}: the loss is not finite or is huge ({losses[0]:.3g}). "
            f"Lower learning_rate from {learning_rate:g}."
        )


@contextmanager
def _one_thread() -> Iterator[None]:
    """Also flush denormals: the moments of rarely seen levels decay into them, and they are very slow."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


class _Adam:
    """PyTorch's fused kernel without its optimiser class, which imports the compiler and is slow to step."""

    def __init__(self, weights: dict[str, Tensor], settings: "Deep", scale: float) -> None:
        """`scale` is the size of a batch's gradient beside that of the mean loss."""
        self._weights = weights
        self._groups: list[tuple[list[str], dict[str, Any]]] = []
        for names, speed, l2 in (
            # Each linear weight has far to go alone; the other parts move their output through many weights at once.
            (["effects"], settings.linear_speed, settings.l2),
            (["embeddings"], 1, settings.l2),
            ([name for name in weights if name not in ("effects", "embeddings")], 1, 0),
        ):
            if names[0] in weights:
                own = [weights[name].detach() for name in names]
                state = {
                    "params": own,
                    "exp_avgs": [torch.zeros_like(weight) for weight in own],
                    "exp_avg_sqs": [torch.zeros_like(weight) for weight in own],
                    "max_exp_avg_sqs": [],
                    "state_steps": [weight.new_zeros(()) for weight in own],
                    "lr": settings.learning_rate * speed,
                    "weight_decay": l2 * scale,
                    "eps": 1e-8 * scale,
                }
                self._groups.append((names, _ADAM | state))

    def step(self, output: Tensor, gradient: Tensor) -> None:
        found = torch.autograd.grad(output, list(self._weights.values()), gradient)
        gradients = dict(zip(self._weights, found, strict=True))
        for names, state in self._groups:
            adam(grads=[gradients[name].contiguous() for name in names], **state)


class _Average:
    """A moving average of the weights over most of an epoch. It is steadier than wherever the last batch left them."""

    def __init__(self, weights: dict[str, Tensor], steps_per_epoch: int) -> None:
        self.weights = {name: weight.detach().clone() for name, weight in weights.items()}
        self._every, self._steps = max(steps_per_epoch // 10, 1), 0

    def follow(self, weights: dict[str, Tensor]) -> None:
        self._steps += 1
        if self._steps % self._every == 0:
            for name, weight in weights.items():
                self.weights[name].lerp_(weight.detach(), max(self._every / self._steps, 0.15))


class _Torch:
    def __init__(self, device: torch.device, dropout: float, units: int, rng: Generator) -> None:
        self._device, self._rng, self._units, self._boost = device, rng, units, 1 / (1 - dropout)
        self._drops = None
        if dropout and units:
            # Drawing each mask afresh costs more than the layers do. One long mask is read from a random place.
            drops = np.zeros(2 * units, np.float32)
            drops[rng.choice(len(drops), round(dropout * len(drops)), replace=False, shuffle=False)] = -np.inf
            self._drops = torch.from_numpy(drops).to(device)

    def take(self, table: Tensor, slots: Tensor) -> Tensor:
        if table.is_cuda:  # only this way adds up gradients in a fixed order there; on a CPU it is the slower one
            rows = functional.embedding(slots, table.view(len(table), -1))
        else:
            rows = table.index_select(0, slots.long().reshape(-1))  # its backward pass is fast only for 64 bits
        return rows.view(*slots.shape, *table.shape[1:])

    def columns(self, matrix: Tensor, columns: Indices) -> Tensor:
        return matrix.gather(1, torch.from_numpy(columns).to(self._device).expand(len(matrix), -1))

    def join(self, matrices: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(matrices), 1)

    def hidden(self, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        if self._drops is None:
            return torch.addmm(bias, inputs, weight).relu_()
        # Minus infinity before the ReLU drops a unit, and the backward pass then has no mask to apply.
        drops = self._drops.narrow(0, int(self._rng.integers(self._units)), len(inputs) * len(bias))
        outputs = torch.addmm(drops.view(len(inputs), -1), inputs, weight * self._boost)
        return outputs.add_(bias * self._boost).relu_()
