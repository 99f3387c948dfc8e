"""Find a backbone's files: on this computer, or once from the Hugging Face hub."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import huggingface_hub
import timm.models
from huggingface_hub import errors as hub_errors
from tqdm import tqdm

from ...core.cache import cache_folder
from ...core.errors import HistonucleiError

_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_CONFIG = "config.json"


class BackboneFiles(NamedTuple):
    weights: Path
    architecture: str
    #: timm's ``model_args`` and ``pretrained_cfg``.
    arguments: dict[str, Any]
    config: dict[str, Any]

    def digest(self) -> str:
        with self.weights.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def find_backbone(name: str, progress: Callable[[int, int], None] | None = None) -> BackboneFiles:
    """``name`` is a timm name, a repository on the hub, a weights file or a folder.

    ``progress`` receives the bytes downloaded and the bytes in all.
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
    repository = name.removeprefix("hf-hub:").removeprefix("hf_hub:")
    if "/" not in repository:
        known = timm.models.is_model(name) and name.partition(".")[2] in _tags(name)
        repository = known and timm.models.get_pretrained_cfg(name).hf_hub_id  # type: ignore[assignment,union-attr]
        if not repository:
            raise HistonucleiError(f"timm has no pretrained backbone named '{name}'.")
    return _described(_fetch(repository, _WEIGHTS, progress), _fetch(repository, [_CONFIG], None))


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


def _fetch(
    repository: str, choices: Sequence[str], progress: Callable[[int, int], None] | None
) -> Path:
    """The first of ``choices`` that the repository has. Once it is here, the hub is not asked."""
    interruption: list[Exception] = []

    class Reporter(tqdm):  # type: ignore[type-arg]
        def __init__(self, *_: Any, total: int = 0, initial: int = 0, **__: Any) -> None:
            super().__init__(total=total, initial=initial, disable=True)

        def update(self, n: float | None = 1) -> None:
            self.n += int(n or 0)
            if progress:
                try:
                    progress(int(self.n), int(self.total or 0))
                except Exception as error:
                    interruption.append(error)
                    raise

    try:
        for file in choices:
            if isinstance(held := huggingface_hub.try_to_load_from_cache(repository, file), str):
                return Path(held)
        for file in choices:
            with suppress(hub_errors.RemoteEntryNotFoundError):
                return Path(huggingface_hub.hf_hub_download(repository, file, tqdm_class=Reporter))
    except (hub_errors.RepositoryNotFoundError, hub_errors.HFValidationError) as error:
        raise HistonucleiError(
            f"The hub will not give out '{repository}'. Check the name. If its makers ask you to "
            "accept their terms, do so on huggingface.co and then run: hf auth login"
        ) from error
    except Exception as error:  # the hub's client lets many kinds of failure through
        if interruption:
            raise interruption[0] from None
        raise HistonucleiError(
            f"The backbone '{repository}' could not be downloaded. It is needed only once: connect "
            "to the internet, or copy the Hugging Face cache from a computer that has it."
        ) from error
    raise HistonucleiError(f"'{repository}' is not a timm model: it has no {choices[0]}.")
