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
from .network import BLOCK, Network

_WEIGHT_DECAY = 0.06
#: The weights of the class losses beside the loss on the map of centres.
_CLASS_LOSS_WEIGHT = 0.1
_TEACHER_LOSS_WEIGHT = 0.3
#: Adam's learning rate, as a share of Muon's.
_ADAM_RATE_SHARE = 0.5


class Batch(NamedTuple):
    density: NDArray[np.float32]  # (N, H, W, channels): whatever the network takes
    target: NDArray[np.float32]  # (N, H/2, W/2), as are the rest
    known: NDArray[np.float32]  # 0 where nothing is to be learned
    label: NDArray[np.int64]  # NO_CLASS where no class is to be learned


def batch_loss(logits: torch.Tensor, batch: Batch) -> torch.Tensor:
    """Add the cross-entropies of the map of centres and of the class maps."""
    target, known, label = (torch.from_numpy(part).to(logits.device) for part in batch[1:])
    centres, classes = logits[:, 0], logits[:, 1:]
    loss = functional.binary_cross_entropy_with_logits(centres, target, known, reduction="sum")
    loss = loss / known.sum().clamp(min=1)
    if classes.shape[1] and (batch.label != NO_CLASS).any():
        class_loss = functional.cross_entropy(classes, label, ignore_index=NO_CLASS)
        loss = loss + _CLASS_LOSS_WEIGHT * class_loss
    return loss


def _distillation_loss(logits: torch.Tensor, teacher_logits: torch.Tensor) -> torch.Tensor:
    """Measure how far the class maps are from the teacher's, over the teacher's nuclei."""
    own, taught = (maps[:, 1:].log_softmax(dim=1) for maps in (logits, teacher_logits))
    divergence = functional.kl_div(own, taught, reduction="none", log_target=True).sum(dim=1)
    heat = teacher_logits[:, 0].sigmoid()
    return (divergence * heat).sum() / heat.sum().clamp(min=1)


def fit_steps(
    network: Network,
    next_batch: Callable[[], Batch],
    *,
    steps: int,
    rate: float,
    class_rate: float | None = None,
    class_teacher: Network | None = None,
    device: str = "cpu",
    keep_statistics: bool = False,
) -> Iterator[float]:
    """Train ``network`` in place, yielding the loss after each step.

    Inner convolutions follow Muon, and the rest Adam. ``class_rate`` is the class maps' own
    learning rate, and a ``class_teacher`` holds them to its own. ``keep_statistics`` freezes batch
    norm's means and variances.
    """
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    network.train(not keep_statistics)
    if class_teacher:
        class_teacher.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
    inner, head = network.inner_weights(), network.head_parameters()
    muon = Muon(inner, _WEIGHT_DECAY)
    adam = Adam(p for p in network.parameters() if all(p is not weight for weight in inner))

    for step in range(steps):
        batch = next_batch()
        inputs = torch.from_numpy(batch.density).to(device)
        logits = network(inputs).float()
        loss = batch_loss(logits, batch)
        if class_teacher:
            with torch.no_grad():
                teacher_logits = class_teacher(inputs).float()
            loss = loss + _TEACHER_LOSS_WEIGHT * _distillation_loss(logits, teacher_logits)
        loss.backward()

        rate_now = rate * pace(step, steps)
        muon.step(rate_now)
        for parameter, direction in adam.directions():
            if class_rate and any(parameter is own for own in head):
                direction[BLOCK**2 :] *= class_rate / rate
            parameter.data.sub_(direction, alpha=rate_now * _ADAM_RATE_SHARE * network.adam_share)
        yield loss.item()
    network.eval()
