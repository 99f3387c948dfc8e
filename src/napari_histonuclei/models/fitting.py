"""Gradient descent on the heat-map network."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from .architecture import HEAD
from .detector import NO_CLASS
from .network import HeatMapNetwork

_WEIGHT_DECAY = 0.06
_CLASS_SHARE = 0.1
_CLASS_RATE = 0.01


class Batch(NamedTuple):
    density: NDArray[np.float32]  # (N, H, W, 3)
    target: NDArray[np.float32]  # (N, H/2, W/2), as are the rest
    known: NDArray[np.float32]  # 0 where nothing is to be learned
    label: NDArray[np.int64]  # NO_CLASS where no class is to be learned


def _loss(logits: torch.Tensor, batch: Batch) -> torch.Tensor:
    target, known, label = (torch.from_numpy(part).to(logits.device) for part in batch[1:])
    loss = functional.binary_cross_entropy_with_logits(logits[:, 0], target, known, reduction="sum")
    loss = loss / known.sum().clamp(min=1)
    if logits.shape[1] > 1 and (batch.label != NO_CLASS).any():
        loss = loss + _CLASS_SHARE * functional.cross_entropy(
            logits[:, 1:], label, ignore_index=NO_CLASS
        )
    return loss


def _orthogonalise(update: torch.Tensor) -> torch.Tensor:
    """Newton-Schulz steps that pull a matrix's singular values towards one."""
    matrix = update / (update.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (-4.775 * gram + 2.0315 * gram @ gram) @ matrix
    return matrix


def fit_steps(
    network: HeatMapNetwork,
    next_batch: Callable[[], Batch],
    *,
    steps: int,
    rate: float,
    device: str = "cpu",
    keep_statistics: bool = False,
) -> Iterator[float]:
    """Train ``network`` in place, yielding the loss after each step.

    Inner convolutions follow Muon (orthogonalised momentum), and the rest Adam. torch.optim is
    avoided: it takes seconds to load, and its Muon works in bfloat16, which most CPUs lack.
    ``keep_statistics`` freezes batch norm's means and variances.
    """
    network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    network.norm.train(not keep_statistics)
    inner = [network.conv[layer.name].get_parameter("weight") for layer in network.layers[1:-1]]
    others = [p for p in network.parameters() if all(p is not weight for weight in inner)]
    momenta = [torch.zeros_like(weight) for weight in inner]
    moments = [(torch.zeros_like(p), torch.zeros_like(p)) for p in others]

    for step in range(steps):
        # A short warm-up, a plateau, then a straight fall to zero.
        pace = min((step + 1) / min(100, steps / 10), 1, (steps - step) / (0.7 * steps))
        now = rate * pace
        batch = next_batch()
        loss = _loss(network(torch.from_numpy(batch.density).to(device)), batch)
        network.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        with torch.no_grad():
            for parameter, (mean, square) in zip(others, moments, strict=True):
                assert parameter.grad is not None
                mean.lerp_(parameter.grad, 0.1)
                square.lerp_(parameter.grad.square(), 0.01)
                spread = (square / (1 - 0.99 ** (step + 1))).sqrt_().add_(1e-8)
                if any(parameter is own for own in network.conv[HEAD].parameters()):
                    # Class maps may be new, and cannot disturb the map of centres.
                    spread[4:] *= rate / _CLASS_RATE
                parameter.addcdiv_(mean, spread, value=-now / 2 / (1 - 0.9 ** (step + 1)))
            for weight, momentum in zip(inner, momenta, strict=True):
                assert weight.grad is not None
                momentum.lerp_(weight.grad, 0.05)
                update = _orthogonalise(weight.grad.lerp(momentum, 0.95).flatten(1))
                weight.mul_(1 - now * _WEIGHT_DECAY).sub_(update.view(weight.shape), alpha=now)
        yield loss.item()
    network.eval()
