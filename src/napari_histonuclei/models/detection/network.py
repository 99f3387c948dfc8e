"""The detectors' networks as PyTorch modules, for training and for GPUs."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional

from ..conv_stack import run_stack
from ..devices import choose_device
from .architecture import HEAD, INPUT, NORM_EPSILON, WEIGHT_LEVELS, Conv
from .log_cnn import DENSE_STAGES, window_shapes

#: The head emits the heat map in square blocks of this side, with a filter for each place in one.
BLOCK = 2
#: An untrained head starts at these log odds, since most pixels are not centres.
_PRIOR_LOG_ODDS = -3.0


def _round(kernel: torch.Tensor) -> torch.Tensor:
    """Round weights as the CPU does. Gradients pass through as if nothing had been rounded."""
    step = kernel.abs().amax(dim=(1, 2, 3), keepdim=True).clamp(min=1e-12) / WEIGHT_LEVELS
    return kernel + ((kernel / step).round() * step - kernel).detach()


class HeatMapNetwork(nn.Module):
    """Maps (N, H, W, channels) densities to (N, maps, H/2, W/2) logits."""

    #: Scales the learning rate of the parameters that Adam steps.
    adam_share = 1.0

    def __init__(self, layers: Sequence[Conv], channels: int = 3) -> None:
        super().__init__()
        self.layers = tuple(layers)
        #: Whether weights are rounded as on the CPU, so that training allows for it.
        self.rounded = False
        self.conv = nn.ModuleDict()
        self.norm = nn.ModuleDict()
        widths = {INPUT: channels}
        for layer in layers:
            conv = nn.Conv2d(
                widths[layer.source],
                layer.width,
                layer.kernel,
                layer.stride,
                layer.padding,
                bias=layer.name == HEAD,
            )
            if conv.bias is None:
                self.norm[layer.name] = nn.BatchNorm2d(layer.width, eps=NORM_EPSILON)
            else:
                nn.init.constant_(conv.bias, _PRIOR_LOG_ODDS)
            self.conv[layer.name] = conv
            widths[layer.name] = layer.width

    def forward(self, density: torch.Tensor) -> torch.Tensor:
        return functional.pixel_shuffle(self.conv[HEAD](self.features(density)), BLOCK)

    def features(
        self, density: torch.Tensor, ranges: dict[str, NDArray[np.float32]] | None = None
    ) -> torch.Tensor:
        """Run every layer but the head. ``ranges`` receives each layer's largest values."""
        maps = {INPUT: density.permute(0, 3, 1, 2)}
        for layer in self.layers[:-1]:
            kernel = self.conv[layer.name].get_parameter("weight")
            out = functional.conv2d(
                maps[layer.source],
                _round(kernel) if self.rounded else kernel,
                None,
                layer.stride,
                layer.padding,
            )
            out = branch = self.norm[layer.name](out)
            if layer.upsample:
                out = functional.interpolate(out, scale_factor=2.0)
            if layer.skip:
                out = out + maps[layer.skip]
            maps[layer.name] = out.relu_()
            if ranges is not None:
                largest = [float(branch.abs().max()), float(out.max())]
                ranges[f"range.{layer.name}"] = np.array(largest, np.float32)
        return maps[self.layers[-1].source]

    def inner_weights(self) -> list[nn.Parameter]:
        return [self.conv[layer.name].get_parameter("weight") for layer in self.layers[1:-1]]

    def head_parameters(self) -> list[nn.Parameter]:
        """List the head's parameters. A block of rows gives the centres, and the rest classes."""
        return list(self.conv[HEAD].parameters())

    def export(self, typical: NDArray[np.float32]) -> dict[str, NDArray[np.float32]]:
        """Give a model file's arrays. ``typical`` inputs set the ranges of the 8-bit network."""
        weights = _arrays(self)
        with torch.inference_mode():
            frozen = copy.deepcopy(self).eval()
            device = next(self.parameters()).device
            frozen.features(torch.from_numpy(typical).to(device), ranges=weights)
        return weights

    def restore(self, weights: Mapping[str, NDArray[np.float32]]) -> None:
        """Load a model file's arrays, and from now on round them as the CPU does."""
        self.rounded = True
        # Not strict: the file adds ranges, and omits batch norm's step counters.
        self.load_state_dict({k: torch.tensor(v) for k, v in weights.items()}, strict=False)


class WindowNetwork(nn.Module):
    """``log-cnn``, slid over (N, H, W, channels) inputs: (N, 1, rows, columns) logits."""

    #: Its full layer has 3,200 inputs and no batch norm before it, so Adam must step gently.
    adam_share = 0.1

    def __init__(self, channels: int) -> None:
        super().__init__()
        shapes = window_shapes(channels)
        for name, *_ in DENSE_STAGES:
            width, source, kernel, _ = shapes[f"{name}.weight"]
            conv = nn.Conv2d(source, width, kernel)  # uniform in ±1/√n, as in the paper
            nn.init.zeros_(conv.get_parameter("bias"))
            self.add_module(name, conv)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        out = run_stack(DENSE_STAGES, dict(self.named_parameters()), inputs.permute(0, 3, 1, 2))
        return out[:, 1:].float() - out[:, :1].float()  # a softmax of two is this one's sigmoid

    def inner_weights(self) -> list[nn.Parameter]:
        return [self.get_parameter(f"{stage.name}.weight") for stage in DENSE_STAGES[:-1]]

    def head_parameters(self) -> list[nn.Parameter]:
        return []

    def export(self, typical: NDArray[np.float32]) -> dict[str, NDArray[np.float32]]:
        return _arrays(self)

    def restore(self, weights: Mapping[str, NDArray[np.float32]]) -> None:
        self.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})


Network = HeatMapNetwork | WindowNetwork


def rearrange_class_maps(
    weights: Mapping[str, NDArray[np.float32]], old: Sequence[str], new: Sequence[str]
) -> dict[str, NDArray[np.float32]]:
    """Give a heat-map network a map for each ``new`` class, keeping those of the ``old`` ones.

    Beside kept maps, a fresh one is their mean less one, so that it claims no nucleus untaught.
    """
    rearranged = dict(weights)
    for part, handicap in (("weight", 0), ("bias", 1)):
        name = f"conv.{HEAD}.{part}"
        centres, *class_maps = np.split(weights[name], 1 + len(old))
        kept = {own: rows for own, rows in zip(old, class_maps, strict=True) if own in new}
        fresh = np.mean(list(kept.values()), axis=0) - handicap if kept else np.zeros_like(centres)
        rearranged[name] = np.concatenate([centres, *(kept.get(own, fresh) for own in new)])
    return rearranged


def _arrays(network: nn.Module) -> dict[str, NDArray[np.float32]]:
    return {
        name: tensor.detach().cpu().contiguous().numpy().copy()
        for name, tensor in network.state_dict().items()
        if tensor.is_floating_point()
    }


class TorchRunner:
    """Maps (H, W, 3) densities to (maps, H/2, W/2) logits."""

    def __init__(
        self, layers: Sequence[Conv], weights: Mapping[str, NDArray[np.float32]], device: str
    ) -> None:
        self._device = choose_device(device)
        self._network = HeatMapNetwork(layers).to(self._device).eval()
        self._network.restore(weights)

    def __call__(self, rgb: NDArray[np.uint8], table: NDArray[np.float32]) -> NDArray[np.float32]:
        with torch.inference_mode():
            levels = torch.from_numpy(rgb).to(self._device).int()
            density = torch.from_numpy(table).to(self._device)[levels, torch.arange(3)]
            return np.asarray(self._network(density[None])[0].cpu())
