"""The Adam and Muon optimisers, and their learning-rate schedule.

torch.optim takes seconds to load, and its Muon needs bfloat16, which most CPUs lack.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import torch

_LONGEST_WARM_UP, _WARM_UP_PARTS = 100, 10
_DECAY_SHARE = 0.7
_ADAM_BETAS = (0.9, 0.99)
_MUON_MOMENTUM = 0.95
#: The coefficients of Muon's quintic Newton-Schulz iteration, and its length.
_NEWTON_SCHULZ, _NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 5


def pace(step: int, steps: int) -> float:
    """Give a step's share of the learning rate: a warm-up, a plateau, then a fall to zero."""
    warm_up = (step + 1) / min(_LONGEST_WARM_UP, steps / _WARM_UP_PARTS)
    decay = (steps - step) / (_DECAY_SHARE * steps)
    return min(warm_up, 1, decay)


class Adam:
    def __init__(self, parameters: Iterable[torch.Tensor]) -> None:
        self._state = [(p, torch.zeros_like(p), torch.zeros_like(p)) for p in parameters]
        self._steps = 0

    @torch.no_grad()
    def directions(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Take in the gradients, and give each parameter with its direction of ascent."""
        self._steps += 1
        beta1, beta2 = _ADAM_BETAS
        bias_correction = (1 - beta2**self._steps) ** 0.5 / (1 - beta1**self._steps)
        for parameter, mean, square in self._state:
            assert parameter.grad is not None
            mean.lerp_(parameter.grad, 1 - beta1)
            square.mul_(beta2).addcmul_(parameter.grad, parameter.grad, value=1 - beta2)
            parameter.grad = None
            gain = square.sqrt().add_(1e-8).reciprocal_()
            yield parameter, gain.mul_(mean).mul_(bias_correction)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for parameter, direction in self.directions():
            parameter.sub_(direction, alpha=rate)


class Muon:
    """Momentum whose singular values are pulled towards one."""

    def __init__(self, weights: Iterable[torch.Tensor], decay: float) -> None:
        self._state = [(weight, torch.zeros_like(weight)) for weight in weights]
        self._decay = decay

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for weight, momentum in self._state:
            assert weight.grad is not None
            momentum.lerp_(weight.grad, 1 - _MUON_MOMENTUM)
            matrix = weight.grad.lerp(momentum, _MUON_MOMENTUM).flatten(1)
            weight.grad = None
            matrix /= matrix.norm() + 1e-7
            a, b, c = _NEWTON_SCHULZ
            for _ in range(_NEWTON_SCHULZ_STEPS):
                gram = matrix @ matrix.T
                matrix = a * matrix + (b * gram + c * gram @ gram) @ matrix
            weight.mul_(1 - rate * self._decay).sub_(matrix.view(weight.shape), alpha=rate)
