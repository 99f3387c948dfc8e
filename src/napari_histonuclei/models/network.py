"""The heat-map network as a PyTorch module, for training and for GPUs."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional

from ..errors import HistonucleiError
from .architecture import HEAD, INPUT, NORM_EPSILON, WEIGHT_LEVELS, Conv


def _round(kernel: torch.Tensor) -> torch.Tensor:
    """Gradients pass through as if nothing had been rounded."""
    step = kernel.abs().amax(dim=(1, 2, 3), keepdim=True).clamp(min=1e-12) / WEIGHT_LEVELS
    return kernel + ((kernel / step).round() * step - kernel).detach()


class HeatMapNetwork(nn.Module):
    """Maps (N, H, W, channels) densities to (N, maps, H/2, W/2) logits."""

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
                nn.init.constant_(conv.bias, -3.0)  # most pixels are not centres
            self.conv[layer.name] = conv
            widths[layer.name] = layer.width

    def forward(
        self, density: torch.Tensor, ranges: dict[str, NDArray[np.float32]] | None = None
    ) -> torch.Tensor:
        """``ranges``, if given, receives each layer's largest values."""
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
        return functional.pixel_shuffle(self.conv[HEAD](maps[self.layers[-1].source]), 2)

    def export(self, typical: NDArray[np.float32]) -> dict[str, NDArray[np.float32]]:
        """The arrays of a model file. ``typical`` inputs set the ranges of the 8-bit network."""
        weights = {
            name: tensor.detach().cpu().contiguous().numpy().copy()
            for name, tensor in self.state_dict().items()
            if tensor.is_floating_point()
        }
        with torch.inference_mode():
            frozen = copy.deepcopy(self).eval()
            frozen(torch.from_numpy(typical).to(next(self.parameters()).device), weights)
        return weights

    def restore(self, weights: Mapping[str, NDArray[np.float32]]) -> None:
        # Not strict: the file adds ranges, and omits batch norm's step counters.
        self.load_state_dict({k: torch.tensor(v) for k, v in weights.items()}, strict=False)


def choose_device(name: str) -> str:
    """Check a device's name. ``auto`` is a GPU where there is one."""
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if name == "auto":
        return next(kind for kind, available in present.items() if available)
    if not present.get(name.partition(":")[0]):
        raise HistonucleiError(f"This computer has no device '{name}'. Use cpu.")
    return name


class TorchRunner:
    """Maps (H, W, 3) densities to (maps, H/2, W/2) logits."""

    def __init__(
        self, layers: Sequence[Conv], weights: Mapping[str, NDArray[np.float32]], device: str
    ) -> None:
        self._device = choose_device(device)
        self._network = HeatMapNetwork(layers).to(self._device).eval()
        self._network.restore(weights)
        self._network.rounded = True

    def __call__(self, rgb: NDArray[np.uint8], table: NDArray[np.float32]) -> NDArray[np.float32]:
        with torch.inference_mode():
            levels = torch.from_numpy(rgb).to(self._device).int()
            density = torch.from_numpy(table).to(self._device)[levels, torch.arange(3)]
            return np.asarray(self._network(density[None])[0].cpu())
