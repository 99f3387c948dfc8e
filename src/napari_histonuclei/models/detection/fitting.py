"""Gradient descent on the detectors' networks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from ...core.classes import NO_CLASS
from ..optimisers import Adam, Muon, pace
from .network import Network

_WEIGHT_DECAY = 0.06
_CLASS_SHARE = 0.1
_CLASS_RATE = 0.01


class Batch(NamedTuple):
    density: NDArray[np.float32]  # (N, H, W, channels): whatever the network takes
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


def fit_steps(
    network: Network,
    next_batch: Callable[[], Batch],
    *,
    steps: int,
    rate: float,
    device: str = "cpu",
    keep_statistics: bool = False,
) -> Iterator[float]:
    """Train ``network`` in place, yielding the loss after each step.

    Inner convolutions follow Muon, and the rest Adam. ``keep_statistics`` freezes batch norm's
    means and variances.
    """
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    network.train(not keep_statistics)
    inner, head = network.inner_weights(), network.head_parameters()
    muon = Muon(inner, _WEIGHT_DECAY)
    adam = Adam(p for p in network.parameters() if all(p is not weight for weight in inner))

    for step in range(steps):
        now = rate * pace(step, steps)
        batch = next_batch()
        loss = _loss(network(torch.from_numpy(batch.density).to(device)).float(), batch)
        loss.backward()
        muon.step(now)
        for parameter, direction in adam.directions():
            if any(parameter is own for own in head):
                # Class maps may be new, and cannot disturb the map of centres.
                direction[4:] *= _CLASS_RATE / rate
            parameter.data.sub_(direction, alpha=now / 2 * network.adam_share)
        yield loss.item()
    network.eval()
