"""A convolutional deep belief network: stacked RBMs with probabilistic max-pooling (Lee et al.)."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.grad import conv2d_weight

from ..optimisers import Adam, pace

WIDTHS = (24, 40, 40)
FILTER = 10
_WHITENING = 7
#: Added to every variance before whitening, as a share of their mean, so that noise stays small.
_WHITENING_FLOOR = 0.5
_STEPS, _BATCH = (300, 100, 100), 7
#: The side of a training crop in each layer's own input. The first is the paper's.
_CROPS = (70, 35, 26)
_SPARSITY = 0.03
_RATES = (0.01, 0.002, 0.002)
_DECAY = 0.01
#: How quickly a filter's bias moves its activity towards the sparsity.
_BIAS_RATE = 0.2


def fit_whitening(images: Tensor) -> Tensor:
    """A (1, 1, k, k) filter that is the ZCA whitening of the centre of each small patch."""
    patches = functional.unfold(images, _WHITENING, stride=_WHITENING).transpose(1, 2).flatten(0, 1)
    variances, axes = torch.linalg.eigh((patches.T @ patches / len(patches)).cpu().double())
    gains = (variances + _WHITENING_FLOOR * variances.mean() + 1e-9).rsqrt()
    centre = ((axes * gains) @ axes.T)[_WHITENING**2 // 2]
    kernel = centre.float().reshape(1, 1, _WHITENING, _WHITENING).to(images.device)
    return kernel / whiten(images, kernel).std().clamp(min=1e-6)


def whiten(images: Tensor, kernel: Tensor) -> Tensor:
    return functional.conv2d(functional.pad(images, [_WHITENING // 2] * 4, "reflect"), kernel)


def average_to(maps: Tensor, side: int) -> Tensor:
    """Adaptive average pooling of square maps, as two matrix products.

    On Apple's MPS, PyTorch's own refuses sides that do not divide evenly.
    """
    shares = functional.adaptive_avg_pool1d(torch.eye(maps.shape[-1]), side).to(maps.device)
    return shares.T @ maps @ shares


def _block_odds(signal: Tensor) -> tuple[Tensor, Tensor]:
    """Each unit's odds against its whole 2 × 2 block being off, and each block's sum of them."""
    rows, columns = (side // 2 * 2 for side in signal.shape[2:])
    odds = signal[..., :rows, :columns].clamp(-30, 30).exp()
    return odds, 4 * functional.avg_pool2d(odds, 2)


def pooled(visible: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """The probability that each pooling unit is on."""
    total = _block_odds(functional.conv2d(visible, weight, bias))[1]
    return total / (1 + total)


def hidden_probabilities(signal: Tensor) -> Tensor:
    """At most one unit of a block is on, so they compete in a softmax that includes "none"."""
    odds, total = _block_odds(signal)
    return odds / (1 + functional.interpolate(total, scale_factor=2.0))


def sample_hidden(probabilities: Tensor, random: torch.Generator) -> Tensor:
    blocks = functional.pixel_unshuffle(probabilities.flatten(0, 1)[:, None], 2)
    chance = torch.rand(blocks[:, :1].shape, generator=random).to(blocks.device)
    below = blocks.cumsum(dim=1)
    states = ((chance < below) & (chance >= below - blocks)).float()
    return functional.pixel_shuffle(states, 2).reshape(probabilities.shape)


def fit_layer(
    inputs: Tensor, depth: int, random: torch.Generator, progress: Callable[[float], None]
) -> tuple[Tensor, Tensor]:
    """Fit the weight and bias of an RBM with Gaussian visible units, by contrastive divergence.

    ``inputs`` have about zero mean and unit variance.
    """
    shape = (WIDTHS[depth], inputs.shape[1], FILTER, FILTER)
    weight = 0.005 * torch.randn(shape, generator=random).to(inputs.device) / shape[1] ** 0.5
    bias = weight.new_full(shape[:1], -3.0)
    adam = Adam([weight])
    side = (min(_CROPS[depth], inputs.shape[2]) - FILTER + 1) // 2 * 2 + FILTER - 1
    for step in range(steps := _STEPS[depth]):
        which = torch.randint(len(inputs), (_BATCH,), generator=random).tolist()
        corners = torch.randint(inputs.shape[2] - side + 1, (_BATCH, 2), generator=random).tolist()
        data = torch.stack(
            [
                inputs[i, :, y : y + side, x : x + side]
                for i, (y, x) in zip(which, corners, strict=True)
            ]
        ).contiguous(memory_format=torch.channels_last)
        positive = hidden_probabilities(functional.conv2d(data, weight, bias))
        sampled = functional.conv_transpose2d(sample_hidden(positive, random), weight)
        # Fewer units reach the rim, so it would be rebuilt too faintly. It keeps its data.
        rim = min(FILTER - 1, side // 4)
        rebuilt = data.clone()
        rebuilt[..., rim:-rim, rim:-rim] = sampled[..., rim:-rim, rim:-rim]
        negative = hidden_probabilities(functional.conv2d(rebuilt, weight, bias))
        gradient = conv2d_weight(
            torch.cat([rebuilt, data]), shape, torch.cat([negative, -positive])
        )
        weight.grad = gradient / positive[:, 0].numel() + _DECAY * weight
        adam.step(_RATES[depth] * pace(step, steps))
        bias += _BIAS_RATE * (_SPARSITY / positive.mean(dim=(0, 2, 3)).clamp(min=1e-4)).log()
        progress((step + 1) / steps)
    return weight, bias
