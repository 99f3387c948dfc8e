"""The outline network as a PyTorch module, for training."""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from .architecture import BLOCKS, DILATIONS, INPUT_STEP, INPUT_ZERO, weight_shapes


class OutlineNetwork(nn.Module):
    """Maps (N, RAYS, STEPS * CHANNELS) samples, from 0 to 255, to (N, RAYS, 2) outputs."""

    def __init__(self) -> None:
        super().__init__()
        shapes = weight_shapes()
        self.layers = nn.ModuleDict()
        for name in ("stem", *BLOCKS, "head"):
            outputs, inputs = shapes[f"{name}.weight"]
            self.layers[name] = nn.Linear(inputs, outputs)

    def forward(
        self, samples: torch.Tensor, ranges: dict[str, NDArray[np.float32]] | None = None
    ) -> torch.Tensor:
        """``ranges`` receives each layer's largest values."""

        def activate(name: str, branch: torch.Tensor, total: torch.Tensor) -> torch.Tensor:
            if ranges is not None:
                largest = [float(branch.abs().max()), float(total.max())]
                ranges[f"{name}.range"] = np.array(largest, np.float32)
            return total.relu_()

        stem = self.layers["stem"]((samples - INPUT_ZERO) * INPUT_STEP)
        features = activate("stem", stem, stem)
        for name, dilation in zip(BLOCKS, DILATIONS, strict=True):
            around = [features.roll(dilation, 1), features, features.roll(-dilation, 1)]
            branch = self.layers[name](torch.cat(around, dim=2))
            features = activate(name, branch, features + branch)
        outputs: torch.Tensor = self.layers["head"](features)
        return outputs.float()

    def inner_weights(self) -> list[nn.Parameter]:
        return [self.layers[name].get_parameter("weight") for name in ("stem", *BLOCKS)]

    def export(self, typical: NDArray[np.uint8]) -> dict[str, NDArray[np.float32]]:
        """Give a model file's arrays. ``typical`` samples set the ranges of the 8-bit network."""
        weights = {name: array.numpy().copy() for name, array in self.layers.state_dict().items()}
        with torch.inference_mode():
            self(torch.from_numpy(typical).float(), weights)
        return weights
