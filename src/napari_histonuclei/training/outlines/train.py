"""Train the outline network."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from ...models.optimisers import Adam, Muon, pace
from ...models.outlines.architecture import CHANNELS, TYPICAL_RADIUS_UM
from ...models.outlines.network import OutlineNetwork
from .examples import OutlinedImage
from .samples import Samples, draw_samples

BATCH = 128
_MUON_RATE, _ADAM_RATE, _WEIGHT_DECAY = 0.015, 0.002, 0.02
#: Samples are drawn this many at a time. Drawing costs as much as learning, so each is used a few
#: times, in other colours.
_POOL, _USES = 25_000, 4
_GAIN_SD, _COLOUR_MIX_SD = 0.15, 0.04
_LENGTH_WEIGHT, _NUCLEUS_WEIGHT = 0.2, 0.25


def draw_pool(
    rng: np.random.Generator,
    images: Sequence[OutlinedImage],
    weights: NDArray[np.float64],
    size: int,
) -> Samples:
    """Draw at least ``size`` samples, from images that are picked in proportion to ``weights``."""
    parts, count, shares = [], 0, weights / weights.sum()
    while count < size:
        parts.append(draw_samples(rng, images[rng.choice(len(images), p=shares)]))
        count += len(parts[-1].inputs)
    return Samples.join(parts)


def _batches(
    rng: np.random.Generator,
    images: Sequence[OutlinedImage],
    weights: NDArray[np.float64],
    steps: int,
) -> Iterator[Samples]:
    while True:
        pool = draw_pool(rng, images, weights, min(_POOL, steps * BATCH))
        for _ in range(_USES):
            order = rng.permutation(len(pool.inputs))
            for rows in order[: len(order) // BATCH * BATCH].reshape(-1, BATCH):
                # Rays in the opposite order are those of the mirror image.
                turn = rng.choice([-1, 1])
                inputs, lengths = pool.inputs[rows, ::turn], pool.lengths[rows, ::turn]
                yield Samples(inputs.copy(), lengths.copy(), pool.is_nucleus[rows])


def _recoloured(rng: np.random.Generator, inputs: NDArray[np.uint8]) -> torch.Tensor:
    """Give each sample a strength and hue of its own."""
    count = len(inputs)
    mixing = np.tile(np.eye(CHANNELS, dtype=np.float32), (count, 1, 1))
    mixing[:, :3, :3] += rng.normal(0, _COLOUR_MIX_SD, (count, 3, 3))
    mixing[:, :3, :3] *= np.exp(rng.normal(0, _GAIN_SD, (count, 1, 1)))
    mixed = inputs.reshape(count, -1, CHANNELS).astype(np.float32) @ mixing
    return torch.from_numpy(mixed).clamp_(0, 255).view(inputs.shape)


def _loss(outputs: torch.Tensor, batch: Samples) -> torch.Tensor:
    """Add the outlines' shortfall in overlap, the error of each ray, and that of the vote."""
    true = torch.from_numpy(batch.lengths)
    has_outline = true[:, 0] > 0
    true, log_lengths = true[has_outline], outputs[has_outline, :, 0]
    lengths = TYPICAL_RADIUS_UM * log_lengths.exp()
    shared = torch.minimum(lengths, true).square().sum(1)
    either = torch.maximum(lengths, true).square().sum(1)
    ray_error = (log_lengths - (true / TYPICAL_RADIUS_UM).log()).abs().mean(1)
    # Large nuclei are rare, and matter most in grading.
    sample_weights = (true.mean(1) / TYPICAL_RADIUS_UM).clamp(min=1).sqrt()
    errors = 1 - shared / either + _LENGTH_WEIGHT * ray_error
    outline_loss = (sample_weights * errors).sum() / len(outputs)
    is_nucleus = torch.from_numpy(batch.is_nucleus).float()
    vote_loss = functional.binary_cross_entropy_with_logits(outputs[..., 1].mean(1), is_nucleus)
    return outline_loss + _NUCLEUS_WEIGHT * vote_loss


def fit_outlines(
    network: OutlineNetwork,
    images: Sequence[OutlinedImage],
    weights: NDArray[np.float64],
    *,
    steps: int,
    seed: int = 0,
    bfloat16: bool = False,
) -> Iterator[float]:
    """Train a network in place, and yield the loss of each step.

    ``weights`` says how often each image is picked. ``bfloat16`` is quicker on CPUs that have it.
    """
    rng = np.random.default_rng(seed)
    inner = network.inner_weights()
    muon = Muon(inner, _WEIGHT_DECAY)
    adam = Adam(one for one in network.parameters() if not any(one is own for own in inner))
    for step, batch in zip(range(steps), _batches(rng, images, weights, steps), strict=False):
        inputs = _recoloured(rng, batch.inputs)
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            outputs = network(inputs)
        loss = _loss(outputs, batch)
        torch.autograd.backward(loss)
        muon.step(_MUON_RATE * pace(step, steps))
        adam.step(_ADAM_RATE * pace(step, steps))
        yield loss.item()
