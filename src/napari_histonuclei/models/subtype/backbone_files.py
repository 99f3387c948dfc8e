"""Find a backbone's files: on this computer, or once from the Hugging Face hub."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import timm.models

from ...core.cache import cache_folder
from ...core.errors import HistonucleiError
from .hub import fetch

_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_CONFIG = "config.json"
#: For the default backbone, the commit that the bundled models were trained on.
_PINNED = {"timm/efficientnet_b0.ra_in1k": "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a"}


class BackboneFiles(NamedTuple):
    weights: Path
    architecture: str
    #: timm's ``model_args`` and ``pretrained_cfg``.
    arguments: dict[str, Any]
    config: dict[str, Any]
    #: The commit that they were downloaded at. It is empty for local files.
    revision: str = ""

    def digest(self) -> str:
        with self.weights.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def find_backbone(
    name: str, progress: Callable[[int, int], None] | None = None, revision: str = ""
) -> BackboneFiles:
    """Find a backbone by its timm name, its repository on the hub, its weights file or its folder.

    ``progress`` receives the bytes downloaded and the bytes in all. ``revision`` is a commit of the
    repository; without one, the default backbone has its pinned commit, and others their latest.
    """
    path = Path(name).expanduser()
    copy = cache_folder() / "backbones" / PureWindowsPath(name).name
    is_local = path.is_absolute() or PureWindowsPath(name).is_absolute()
    if is_local and not path.exists() and copy.exists():  # the model came from another computer
        path = copy
    if path.is_dir():
        found = [path / file for file in _WEIGHTS if (path / file).is_file()]
        if not found:
            raise HistonucleiError(f"{path} holds no {' or '.join(_WEIGHTS)}.")
        return _described(found[0], path / _CONFIG)
    if path.is_file():
        return _described(path, path.with_name(_CONFIG))
    # A path that is missing is never looked up on the hub, which would be told the path.
    if is_local or path.suffix in (".safetensors", ".bin", ".pth", ".pt"):
        raise HistonucleiError(
            f"The backbone {name} does not exist on this computer. A copy can stand at {copy}."
        )
    repository = _repository(name)
    weights = fetch(repository, _WEIGHTS, revision or _PINNED.get(repository), progress)
    commit = weights.parent.name  # the hub's cache has a folder for each commit
    return _described(weights, fetch(repository, [_CONFIG], commit))._replace(revision=commit)


def _repository(name: str) -> str:
    repository = name.removeprefix("hf-hub:").removeprefix("hf_hub:")
    if "/" in repository:
        return repository
    if timm.models.is_model(name) and name.partition(".")[2] in _tags(name):
        config = timm.models.get_pretrained_cfg(name)
        if config and config.hf_hub_id:
            return config.hf_hub_id
    raise HistonucleiError(f"timm has no pretrained backbone named '{name}'.")


def _tags(name: str) -> list[str]:
    listed = timm.models.list_pretrained(f"{name.partition('.')[0]}.*")
    return ["", *(one.partition(".")[2] for one in listed)]


def _described(weights: Path, config_file: Path) -> BackboneFiles:
    """Without timm's config.json beside it, a file must be named after its architecture."""
    if not config_file.is_file():
        if not timm.models.is_model(weights.stem):
            raise HistonucleiError(
                f"Which network is {weights.name}? Put timm's {_CONFIG} beside it, or name it "
                "after its architecture, such as resnet18.safetensors."
            )
        return BackboneFiles(weights, weights.stem, {}, {})
    try:
        config = json.loads(config_file.read_bytes())
        arguments, settings = config.get("model_args", {}), config.get("pretrained_cfg", config)
        return BackboneFiles(weights, str(config["architecture"]), dict(arguments), dict(settings))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise HistonucleiError(f"{config_file} does not describe a timm model.") from error
