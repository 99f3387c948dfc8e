"""The heat-map network, written once as data that PyTorch and ONNX Runtime both run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

INPUT = "image"
HEAD = "head"
#: Input pixels per heat-map pixel. The head works at twice this and emits 2 x 2 blocks.
HEAT_STRIDE = 2
#: Input sides and origins are multiples of this, the network's coarsest stride.
GRID = 8
NORM_EPSILON = 1e-5
#: The input is optical density with this much stray light, which bounds it.
FLARE = 0.06
#: Weights are rounded to this many steps each side of zero. That is seven bits, because AVX2 adds
#: pairs of 8-bit products in 16 bits and would saturate.
WEIGHT_LEVELS = 63


class Conv(NamedTuple):
    """Convolution, batch norm, optional doubling in size, optional skip, then ReLU.

    The layer named ``HEAD`` is a bare convolution.
    """

    name: str
    source: str
    width: int
    kernel: int = 3
    stride: int = 1
    upsample: bool = False
    skip: str | None = None

    @property
    def padding(self) -> int:
        return (self.kernel - 1) // 2


def heat_map_layers(classes: int = 0) -> tuple[Conv, ...]:
    """A two-level U-Net that does nearly all of its work at strides 4 and 8.

    It emits a map of nucleus centres, then one map for each class.
    """
    fine, coarse = 32, 64
    return (
        Conv("stem", INPUT, 16, kernel=4, stride=2),
        Conv("fine1", "stem", fine, stride=2),
        Conv("fine2", "fine1", fine, skip="fine1"),
        Conv("coarse1", "fine2", coarse, stride=2),
        Conv("coarse2", "coarse1", coarse, skip="coarse1"),
        Conv("coarse3", "coarse2", coarse, skip="coarse2"),
        Conv("merge1", "coarse3", fine, kernel=1, upsample=True, skip="fine2"),
        Conv("merge2", "merge1", fine, skip="merge1"),
        Conv(HEAD, "merge2", 4 * (1 + classes)),
    )


def receptive_radius(layers: Sequence[Conv]) -> int:
    """How far, in input pixels, an output cell can see beyond the pixels that it covers."""
    # Per layer: its stride, and its reach before and after a cell's first input pixel.
    reach = {INPUT: (1, 0, 0)}
    for layer in layers:
        step, before, after = reach[layer.source]
        before += layer.padding * step
        after += (layer.kernel - 1 - layer.padding) * step
        step *= layer.stride
        if layer.upsample:
            step //= 2
            before += step
        if layer.skip:
            before, after = max(before, reach[layer.skip][1]), max(after, reach[layer.skip][2])
        reach[layer.name] = (step, before, after)
    step, before, after = reach[HEAD]
    return max(before, after - step + 1)


def weight_shapes(layers: Sequence[Conv]) -> dict[str, tuple[int, ...]]:
    """Every array in a model file. ``range`` holds a layer's largest values before and after
    its skip, from which the 8-bit network is derived."""
    widths = {INPUT: 3} | {layer.name: layer.width for layer in layers}
    shapes: dict[str, tuple[int, ...]] = {}
    for name, source, width, kernel, *_ in layers:
        shapes[f"conv.{name}.weight"] = (width, widths[source], kernel, kernel)
        if name == HEAD:
            shapes[f"conv.{name}.bias"] = (width,)
        else:
            shapes[f"range.{name}"] = (2,)
            for part in ("weight", "bias", "running_mean", "running_var"):
                shapes[f"norm.{name}.{part}"] = (width,)
    return shapes
