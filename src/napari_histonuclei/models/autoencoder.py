"""Fit a dense classifier as a stack of sparse, denoising autoencoders (Feng, Zhang and Yi, 2017).

Each hidden layer first learns to rebuild its own input without labels. Then the softmax layer is
fitted alone, and last the whole network.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from .dense import Activation, layer_names
from .devices import keep_out_triton, training_threads
from .model_file import Weights
from .optimisers import Adam, pace

Optimiser = Literal["adam", "lbfgs"]
#: Each draws that many examples at random: (N, inputs), and for the second their (N,) labels.
DrawUnlabelled = Callable[[int], NDArray[np.float32]]
DrawLabelled = Callable[[int], tuple[NDArray[np.float32], NDArray[np.int64]]]

#: L-BFGS needs the same loss at every step, so it sees one large batch, for fewer steps.
_LBFGS_BATCH = 8192
_ADAM_STEPS_PER_LBFGS = 10
_LBFGS_STEPS_PER_CALL = 5
_SOFTMAX_SHARE = 0.05
#: Examples from which the mean of a layer's inputs is estimated.
_TYPICAL = 1024


@dataclass(frozen=True)
class Plan:
    """A network and how to fit it. The defaults of the first group are the paper's."""

    sizes: tuple[int, ...] = (400, 200)
    activation: Activation = "sigmoid"
    noise_variance: float = 0.05
    weight_decay: float = 0.003
    sparsity: float = 0.1
    sparsity_weight: float = 3.0

    optimiser: Optimiser = "adam"
    #: For each hidden layer. With none, the network is a plain perceptron.
    pretraining_steps: int = 200
    tuning_steps: int = 2000
    tuning_decay: float = 1e-5
    dropout: float = 0.0
    batch: int = 128
    rate: float = 0.003


class _Layer:
    """A dense layer on centred inputs: all-positive ones would slow every optimiser."""

    def __init__(self, weight: Tensor, bias: Tensor, centre: Tensor) -> None:
        self.weight, self.centre = weight.requires_grad_(), centre
        self.bias = bias.requires_grad_()

    def __call__(self, inputs: Tensor) -> Tensor:
        return functional.linear(inputs - self.centre, self.weight, self.bias)


class StackFit:
    """Fits one network to a ``Plan``."""

    def __init__(self, plan: Plan, classes: int, *, seed: int = 0, device: str = "cpu") -> None:
        self._plan, self._classes, self._device = plan, classes, device
        self._random = torch.Generator().manual_seed(seed)
        self._layers: list[_Layer] = []

    def _tensor(self, array: NDArray[np.generic]) -> Tensor:
        return torch.tensor(array, device=self._device)

    def _new_layer(self, inputs: Tensor, width: int) -> _Layer:
        reach = (6 / (inputs.shape[1] + width)) ** 0.5
        weight = torch.empty(width, inputs.shape[1]).uniform_(-reach, reach, generator=self._random)
        return _Layer(weight.to(self._device), inputs.new_zeros(width), inputs.mean(dim=0))

    def _activate(self, values: Tensor) -> Tensor:
        return values.tanh() if self._plan.activation == "tanh" else values.sigmoid()

    def _encode(self, inputs: Tensor, layers: Sequence[_Layer]) -> Tensor:
        for layer in layers:
            inputs = self._activate(layer(inputs))
        return inputs

    def _count(self, steps: int) -> int:
        return -(-steps // _ADAM_STEPS_PER_LBFGS) if self._plan.optimiser == "lbfgs" else steps

    def _minimise(
        self, layers: Sequence[_Layer], new_loss: Callable[[int], Callable[[], Tensor]], steps: int
    ) -> Iterator[float]:
        """``new_loss`` draws a batch of a given size, and returns the loss on it."""
        plan, steps = self._plan, self._count(steps)
        parameters = [p for layer in layers for p in (layer.weight, layer.bias)]
        if plan.optimiser == "adam":
            adam = Adam(parameters)
            for step in range(steps):
                loss = new_loss(plan.batch)()
                torch.autograd.backward(loss)
                adam.step(plan.rate * pace(step, steps))
                yield loss.item()
            return
        fixed_loss = new_loss(_LBFGS_BATCH)
        keep_out_triton()
        lbfgs = torch.optim.LBFGS(
            parameters,
            max_iter=_LBFGS_STEPS_PER_CALL,
            history_size=20,
            line_search_fn="strong_wolfe",
        )

        def evaluate() -> Tensor:
            lbfgs.zero_grad()
            torch.autograd.backward(loss := fixed_loss())
            return loss.detach()

        for step in range(steps):
            if step % _LBFGS_STEPS_PER_CALL == 0:
                latest = float(lbfgs.step(evaluate))
            yield latest
        lbfgs.zero_grad()

    def _pretrain(self, draw: DrawUnlabelled, width: int) -> Iterator[float]:
        plan = self._plan

        @torch.no_grad()
        def inputs(count: int) -> Tensor:
            return self._encode(self._tensor(draw(count)), self._layers)

        typical = inputs(_TYPICAL)
        encoder = self._new_layer(typical, width)
        decoder = self._new_layer(self._encode(typical, [encoder]).detach(), typical.shape[1])
        decoder.centre = torch.zeros_like(decoder.centre)
        is_tanh = plan.activation == "tanh"

        def new_loss(count: int) -> Callable[[], Tensor]:
            clean = noisy = inputs(count)
            if plan.noise_variance:
                noise = torch.randn(clean.shape, generator=self._random).to(self._device)
                noisy = clean.add(noise, alpha=plan.noise_variance**0.5)

            def loss() -> Tensor:
                hidden = self._encode(noisy, [encoder])
                rebuilt = decoder(hidden) if is_tanh else decoder(hidden).sigmoid()
                error = functional.mse_loss(rebuilt, clean, reduction="sum") / (2 * len(clean))
                activity = hidden.mean(dim=0)
                divergence = _kl_divergence(
                    plan.sparsity, (activity + 1) / 2 if is_tanh else activity
                )
                penalty = _decay([encoder, decoder], plan.weight_decay)
                return error + penalty + plan.sparsity_weight * divergence

            return loss

        if plan.pretraining_steps:
            # Starting at the wanted activity saves the steps that it would take to get there.
            encoder.bias.data += np.log(plan.sparsity / (1 - plan.sparsity)) / (1 + is_tanh)
            yield from self._minimise([encoder, decoder], new_loss, plan.pretraining_steps)
        self._layers.append(encoder)

    def _tune(self, draw: DrawLabelled, layers: Sequence[_Layer], steps: int) -> Iterator[float]:
        plan = self._plan

        def new_loss(count: int) -> Callable[[], Tensor]:
            examples, classes = draw(count)
            inputs, labels = self._tensor(examples), self._tensor(classes)
            kept: Tensor | float = 1.0
            if plan.dropout:
                chance = torch.rand(len(labels), plan.sizes[-1], generator=self._random)
                kept = (chance >= plan.dropout).to(self._device) / (1 - plan.dropout)

            def loss() -> Tensor:
                with torch.set_grad_enabled(len(layers) > 1):
                    hidden = self._encode(inputs, self._layers[:-1]) * kept
                error = functional.cross_entropy(self._layers[-1](hidden), labels)
                return error + _decay(layers, plan.tuning_decay) if plan.tuning_decay else error

            return loss

        return self._minimise(layers, new_loss, steps)

    def start_from(self, weights: Weights, typical: NDArray[np.float32]) -> None:
        """Take the hidden layers of a fitted network, in place of pre-training."""
        for name in layer_names(len(self._plan.sizes))[:-1]:
            centre = self._encode(self._tensor(typical), self._layers).detach().mean(dim=0)
            weight, bias = (self._tensor(weights[f"{name}.{part}"]) for part in ("weight", "bias"))
            self._layers.append(_Layer(weight, bias + weight @ centre, centre))

    def run(
        self,
        unlabelled: DrawUnlabelled,
        labelled: DrawLabelled,
        progress: Callable[[int, int, float], None] | None = None,
    ) -> dict[str, NDArray[np.float32]]:
        """Fit, and return the arrays. ``progress`` receives the step, the steps and the loss."""
        plan = self._plan
        widths = plan.sizes[len(self._layers) :]
        softmax_steps = round(_SOFTMAX_SHARE * plan.tuning_steps)
        phases = [*[plan.pretraining_steps] * len(widths), softmax_steps, plan.tuning_steps]

        def losses() -> Iterator[float]:
            for width in widths:
                yield from self._pretrain(unlabelled, width)
            typical = self._encode(self._tensor(unlabelled(_TYPICAL)), self._layers).detach()
            self._layers.append(self._new_layer(typical, self._classes))
            yield from self._tune(labelled, self._layers[-1:], softmax_steps)
            yield from self._tune(labelled, self._layers, plan.tuning_steps)

        with training_threads():
            for step, loss in enumerate(losses(), 1):
                if progress:
                    progress(step, sum(map(self._count, phases)), loss)
        weights = {}
        for name, layer in zip(layer_names(len(plan.sizes)), self._layers, strict=True):
            weights[f"{name}.weight"] = layer.weight
            weights[f"{name}.bias"] = layer.bias - layer.weight @ layer.centre
        return {name: tensor.detach().cpu().numpy() for name, tensor in weights.items()}


def _kl_divergence(wanted: float, activity: Tensor) -> Tensor:
    """Sum, over the units, how far each one's mean activity is from the wanted one."""
    activity = activity.clamp(1e-6, 1 - 1e-6)
    on = wanted * (wanted / activity).log()
    off = (1 - wanted) * ((1 - wanted) / (1 - activity)).log()
    return (on + off).sum()


def _decay(layers: Sequence[_Layer], strength: float) -> Tensor:
    return strength / 2 * torch.stack([layer.weight.square().sum() for layer in layers]).sum()
