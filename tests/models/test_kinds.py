"""The registry of model kinds."""

import pytest
from pydantic import ValidationError

from napari_histonuclei import HistonucleiError, load_model
from napari_histonuclei.models.card import ModelCard
from napari_histonuclei.models.kinds import KINDS, ModelKind, Task, import_class
from napari_histonuclei.models.registry import build_model, bundled_names


@pytest.mark.parametrize("name", KINDS)
def test_a_kind_names_classes_that_exist_and_bundles_only_its_own_models(name):
    kind = KINDS[name]
    for place in filter(None, [kind.model, kind.method]):
        assert isinstance(import_class(place), type)
    assert [load_model(model).card.kind for model in kind.bundled] == [name] * len(kind.bundled)


def test_one_entry_makes_a_new_kind_loadable(monkeypatch, tmp_path):
    path = tmp_path / "new.safetensors"
    load_model("cnn").with_card(kind="new").save(path)
    with pytest.raises(HistonucleiError, match="'new' is unknown"):
        load_model(path)
    kind = ModelKind(Task.DETECT, "detection.heat_map:HeatMapDetector", slow=True)
    monkeypatch.setitem(KINDS, "new", kind)
    assert load_model(path, Task.DETECT).card.capabilities.slow


def test_the_card_of_imported_points_loads_but_builds_no_model():
    card = ModelCard.model_validate_json('{"name": "a.csv", "kind": "imported", "mpp": 0.5}')
    assert (card.task, card.capabilities.imported) == (Task.DETECT, True)
    with pytest.raises(HistonucleiError, match="no weights"):
        build_model(card, {})
    with pytest.raises(ValidationError, match="a detector works at"):
        ModelCard(name="a.csv", kind="imported", mpp=50)


def test_the_default_detector_is_listed_first():
    assert bundled_names(Task.DETECT)[0] == "cnn"
