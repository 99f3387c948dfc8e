"""Adam and Muon. torch.optim takes seconds to load, and its Muon needs bfloat16, which most CPUs
lack."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import torch


def pace(step: int, steps: int) -> float:
    """A share of the learning rate: a short warm-up, a plateau, then a straight fall to zero."""
    return min((step + 1) / min(100, steps / 10), 1, (steps - step) / (0.7 * steps))


class Adam:
    def __init__(self, parameters: Iterable[torch.Tensor]) -> None:
        self._state = [(p, torch.zeros_like(p), torch.zeros_like(p)) for p in parameters]
        self._steps = 0

    @torch.no_grad()
    def directions(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Take in the gradients, and give each parameter with its direction of ascent."""
        self._steps += 1
        scale = (1 - 0.99**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        for parameter, mean, square in self._state:
            assert parameter.grad is not None
            mean.lerp_(parameter.grad, 0.1)
            square.mul_(0.99).addcmul_(parameter.grad, parameter.grad, value=0.01)
            parameter.grad = None
            yield parameter, square.sqrt().add_(1e-8).reciprocal_().mul_(mean).mul_(scale)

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
            momentum.lerp_(weight.grad, 0.05)
            matrix = weight.grad.lerp(momentum, 0.95).flatten(1)
            weight.grad = None
            matrix /= matrix.norm() + 1e-7
            for _ in range(5):  # Newton-Schulz
                gram = matrix @ matrix.T
                matrix = 3.4445 * matrix + (-4.775 * gram + 2.0315 * gram @ gram) @ matrix
            weight.mul_(1 - rate * self._decay).sub_(matrix.view(weight.shape), alpha=rate)
