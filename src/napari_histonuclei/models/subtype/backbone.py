"""A frozen, pretrained network from timm, which turns a tile into a vector of features."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import timm
import torch
from numpy.typing import NDArray
from timm.layers.mlp import SwiGLUPacked
from torch.nn import functional

from ...core.errors import HistonucleiError
from ..cpu_threads import torch_threads
from .backbone_files import BackboneFiles

_STAGES, _TURNS = 5, 2
#: Larger batches outgrow the cache, and the system then spends half the time handing out memory.
_CPU_PIXELS = 110_000
#: A config may not pass these to timm, which would open whatever files they name.
_RESERVED = ("pretrained", "checkpoint_path", "cache_dir")


def _variant(state: dict[str, torch.Tensor]) -> dict[str, Any]:
    """What a transformer's weights show of it. Foundation models leave this out of their config."""
    found: dict[str, Any] = {"dynamic_img_size": True}
    if "blocks.0.ls1.gamma" in state:
        found["init_values"] = 1e-5
    first, second = (state.get(f"blocks.0.mlp.fc{number}.weight") for number in (1, 2))
    if first is not None and second is not None and len(first) == 2 * second.shape[1]:
        found |= {"mlp_layer": SwiGLUPacked, "act_layer": torch.nn.SiLU}
    return found


def _build(files: BackboneFiles) -> Any:
    state = timm.models.load_state_dict(str(files.weights))  # tensors only: nothing in it is run
    arguments = {**files.arguments, "num_classes": 0}
    if "blocks.0.attn.qkv.weight" in state and files.architecture.startswith("vit_"):
        arguments = _variant(state) | arguments
        if "input_size" in files.config:
            arguments.setdefault("img_size", files.config["input_size"][-1])
    safe = {name: value for name, value in arguments.items() if not name.startswith(_RESERVED)}
    network = timm.create_model(files.architecture, **safe)
    network.load_state_dict({name: state[name] for name in network.state_dict()})
    return network


class Backbone:
    def __init__(self, files: BackboneFiles, device: str) -> None:
        self._device = device
        try:
            if not timm.models.is_model(files.architecture):
                raise ValueError("unknown architecture")
            network = _build(files)
        except Exception as error:  # a foreign file can fail anywhere in timm
            raise HistonucleiError(
                f"{files.weights.name} does not hold the weights of timm's '{files.architecture}'."
            ) from error
        self._network = network.eval().to(device, memory_format=torch.channels_last)
        config = {**network.pretrained_cfg, **files.config}
        self._mean, self._std = (
            255 * torch.tensor(config[name], device=device)[:, None, None]
            for name in ("mean", "std")
        )
        # Tiles keep their own size, unless the network takes only one or cuts them into squares.
        self._side, self._multiple = None, 1
        if getattr(network, "dynamic_img_size", False):
            self._multiple = network.patch_embed.patch_size[0]
        elif config.get("fixed_input_size"):
            self._side = config["input_size"][-1]

    @torch.inference_mode()
    def features(self, tiles: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Of (N, side, side, 3) tiles. A section has no up, so they are averaged over turns."""
        side = self._side or self._multiple * math.ceil(tiles.shape[1] / self._multiple)
        with torch_threads(1):
            images = torch.tensor(tiles, device=self._device).permute(0, 3, 1, 2)
            images = (images - self._mean) / self._std
            if side != tiles.shape[1]:
                images = functional.interpolate(images, (side, side), mode="bicubic")
            turned = torch.cat([images.rot90(turn, (2, 3)) for turn in range(_TURNS)])
            turned = turned.contiguous(memory_format=torch.channels_last)
            at_once = max(1, _CPU_PIXELS // side**2) if self._device == "cpu" else len(turned)
            pooled = torch.cat([self._pool(part) for part in turned.split(at_once)])
            return np.asarray(pooled.unflatten(0, (_TURNS, -1)).mean(dim=0).cpu())

    def _pool(self, images: torch.Tensor) -> torch.Tensor:
        """The mean and spread of each channel at several depths.

        Tissue is texture, which the early layers describe better than the last one alone.
        """
        network = self._network
        if not hasattr(network, "forward_intermediates"):
            return network(images)
        depths = np.linspace(len(network.feature_info) - 1, 0, _STAGES).astype(int)
        stages = sorted({*depths.tolist()})
        parts = []
        for maps in network.forward_intermediates(images, indices=stages, intermediates_only=True):
            mean = maps.mean(dim=(2, 3), keepdim=True)
            parts += [mean, (maps - mean).square_().mean(dim=(2, 3), keepdim=True).sqrt()]
        return torch.cat(parts, dim=1).flatten(1)
