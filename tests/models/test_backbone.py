"""Finding and downloading a pretrained backbone."""

import shutil

import pytest

from napari_histonuclei import HistonucleiError, load_model, predict_subtype
from napari_histonuclei.models.subtype.backbone_files import find_backbone


def test_a_changed_or_missing_backbone_is_named(subtype_model, backbone, tmp_path, two_tissues):
    model, copy = load_model(subtype_model), tmp_path / backbone.name
    settings = model.card.settings
    moved = model.with_card(
        settings=settings | {"options": settings["options"] | {"backbone": str(copy)}}
    )
    with pytest.raises(HistonucleiError, match="does not exist"):
        predict_subtype(two_tissues, moved, mpp=0.5)
    copy = tmp_path / "cache/backbones" / backbone.name
    copy.parent.mkdir(parents=True)
    shutil.copy(backbone, copy)
    assert predict_subtype(two_tissues, moved.with_card(), mpp=0.5).tiles[0] > 10
    with copy.open("r+b") as file:
        file.seek(-4, 2)
        file.write(b"abcd")
    with pytest.raises(HistonucleiError, match="has changed"):
        predict_subtype(two_tissues, moved, mpp=0.5)


def test_a_backbone_downloads_once_with_progress_and_offline_is_a_message(
    backbone, monkeypatch, tmp_path
):
    import huggingface_hub

    (tmp_path / "config.json").write_text('{"architecture": "test_resnet"}')
    files = {"model.safetensors": backbone, "config.json": tmp_path / "config.json"}
    held, progress = {}, []

    def download(repository, file, tqdm_class):
        assert repository == "lab/net"
        tqdm_class(total=10).update(10)
        return held.setdefault(file, str(files[file]))

    def offline(*_, **__):
        raise huggingface_hub.errors.LocalEntryNotFoundError("no connection")

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda _, file: held.get(file))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(HistonucleiError, match="connect to the internet"):
        find_backbone("hf-hub:lab/net")
    with pytest.raises(HistonucleiError, match="no pretrained backbone"):
        find_backbone("resnet18.no_such_tag")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert find_backbone("hf-hub:lab/net", lambda *p: progress.append(p)).weights == backbone
    assert progress == [(10, 10)]
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    assert find_backbone("lab/net").architecture == "test_resnet"
