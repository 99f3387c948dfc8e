"""Plain chains of unpadded convolutions, which slide a window classifier over a whole image."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .devices import choose_device, on_device
from .model_file import Weights

if TYPE_CHECKING:
    import torch

#: Maps (channels, H, W) to (outputs, rows, columns). Safe to call from many threads.
StackRunner = Callable[[NDArray[np.float32]], NDArray[np.float32]]


class Stage(NamedTuple):
    """A convolution with the arrays ``<name>.weight`` and ``<name>.bias``, and what follows it."""

    name: str
    activation: Literal["Relu", "Sigmoid"] | None = None
    stride: int = 1
    dilation: int = 1
    #: The stride of a 2 × 2 max-pooling, if there is one.
    pool: int = 0


def run_stack(
    stages: Sequence[Stage], weights: Mapping[str, torch.Tensor], maps: torch.Tensor
) -> torch.Tensor:
    """In PyTorch, for training and for GPUs."""
    from torch.nn import functional

    for name, activation, stride, dilation, pool in stages:
        kernel, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        maps = functional.conv2d(maps, kernel, bias, stride, dilation=dilation)
        if pool:
            maps = functional.max_pool2d(maps, 2, pool)
        if activation:
            maps = maps.relu() if activation == "Relu" else maps.sigmoid()
    return maps


def stack_runner(stages: Sequence[Stage], weights: Weights, device: str) -> StackRunner:
    """Compile the chain: for ONNX Runtime on the CPU, and for PyTorch on a GPU."""
    if device == "cpu":
        return _on_cpu(stages, weights)
    runner = on_device(device, torch_runner)(stages, weights, device)
    return on_device(device, runner)


def torch_runner(stages: Sequence[Stage], weights: Weights, device: str) -> StackRunner:
    import torch

    device = choose_device(device)
    tensors = {name: torch.tensor(array, device=device) for name, array in weights.items()}

    @torch.inference_mode()
    def run(maps: NDArray[np.float32]) -> NDArray[np.float32]:
        batch = torch.tensor(maps, device=device)[None]
        return np.asarray(run_stack(stages, tensors, batch)[0].cpu())

    return run


def _on_cpu(stages: Sequence[Stage], weights: Weights) -> StackRunner:
    from .onnx_format import Graph

    graph = Graph("float32", [1, weights[f"{stages[0].name}.weight"].shape[1], "height", "width"])
    maps = graph.source
    for name, activation, stride, dilation, pool in stages:
        arrays = [weights[f"{name}.weight"], weights[f"{name}.bias"]]
        maps = graph.add("Conv", [maps, *arrays], strides=[stride] * 2, dilations=[dilation] * 2)
        if pool:
            maps = graph.add("MaxPool", [maps], kernel_shape=[2, 2], strides=[pool] * 2)
        if activation:
            maps = graph.add(activation, [maps])
    return graph.compile(maps)
