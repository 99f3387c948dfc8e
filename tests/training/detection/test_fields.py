import numpy as np
import shapely

from napari_histonuclei import load_model, open_slide
from napari_histonuclei.study.class_list import ClassList
from napari_histonuclei.study.corrections import Corrections
from napari_histonuclei.study.document import SlideDocument
from napari_histonuclei.study.edits import points
from napari_histonuclei.study.history import Edit
from napari_histonuclei.study.marks import Kind, make_points
from napari_histonuclei.training.datasets import class_names, write_dataset
from napari_histonuclei.training.detection.crops import CropSampler
from napari_histonuclei.training.detection.examples import FIELD_MARGIN, FIELD_PIXELS, load_example
from napari_histonuclei.training.detection.fields import field_at, labelled_fields, study_fields
from napari_histonuclei.training.detection.next_field import next_field
from napari_histonuclei.training.detection.retraining import retrain


def test_outside_checked_fields_only_explicit_edits_teach(document):
    table = document.state.table
    assert not list(labelled_fields(document.slide, document.state.corrections))
    nuclei = table.select((300, 300, 480, 480))
    added, deleted = nuclei[:1], nuclei[-1:]
    document.apply(points.move(table, added, added.xy + 0.5))
    document.apply(points.delete(table, deleted))
    document.apply(points.check(table, field_at(document.slide, 600, 400)))
    edited, checked, *others = (
        load_example(image, 0.5, ())
        for image in labelled_fields(document.slide, document.state.corrections)
    )
    corner = FIELD_PIXELS - FIELD_MARGIN
    assert edited.is_known(np.vstack([added.xy, deleted.xy]) - corner).all()
    assert edited.known.sum() < 200
    assert np.allclose(edited.xy[edited.is_known(edited.xy)], added.xy + 0.5 - corner)
    assert checked.known[45:290, 45:290].all()
    assert not checked.known[:30].any()
    batch = CropSampler([edited], mpp=0.5, strength=0.5, seed=0).batch(8)
    assert 0 < batch.known.mean() < 0.03
    assert others
    assert not any(other.is_marked or other.known.any() for other in others)


def test_checking_a_field_does_not_make_the_models_classes_the_truth(slide_file):
    slide, corrections = open_slide(slide_file), Corrections()
    corrections.class_list = ClassList().with_names(["the model's", "a person's"])
    kinds = [Kind.CONFIRMED, Kind.CLASSIFIED]
    marks = make_points([[300, 300], [400, 400]], kinds, label=[0, 1], class_given=[False, True])
    corrections.apply(Edit(added=marks, checked=(field_at(slide, 300, 300),)))
    fields = list(labelled_fields(slide, corrections))
    assert fields[0].nuclei == 2
    assert class_names(fields) == ("a person's",)


def test_an_exported_folder_trains_the_model_that_the_button_would(document, command, tmp_path):
    table = document.state.table
    document.apply(points.delete(table, table.select()[:3]))
    document.apply(points.check(table, field_at(document.slide, 600, 400)))
    images, notes = study_fields(document.folder)
    assert not notes
    export, model = tmp_path / "export", tmp_path / "m"
    write_dataset(images, export)
    assert "case" not in (export / "index.csv").read_text()
    command("train", "detector", export, "--from", "cnn", "-o", model, "--steps", 5)
    by_button = retrain(load_model("cnn"), images, name="m", steps=5).detector
    assert load_model(model).fingerprint == by_button.fingerprint != load_model("cnn").fingerprint


def test_a_moved_slide_is_left_out_with_a_note_until_it_is_opened_again(document, tmp_path):
    document.apply(points.delete(document.state.table, document.state.table.select()[:3]))
    images, _ = study_fields(document.folder)
    document.close()
    document.slide.close()
    document.slide.path.rename(tmp_path / "moved.tif")
    assert "has moved or changed" in study_fields(document.folder)[1][0]
    SlideDocument(open_slide(tmp_path / "moved.tif"), document.folder).close()
    assert len(study_fields(document.folder)[0]) == len(images)


def test_next_field_goes_to_the_doubt_and_never_to_a_checked_field(document):
    table, doubtful = document.state.table, field_at(document.slide, 600, 400)
    for block in table.detections.blocks.values():
        xy, scores = block.candidates.xy, block.candidates["score"]
        scores[:] = np.where(shapely.contains_xy(doubtful, *xy.T), table.threshold, 0.9)
    visited = []
    while field := next_field(document.slide, table):
        assert field not in visited
        visited.append(field)
        document.apply(points.check(table, field))
    assert visited[0] == doubtful
    assert document.state.corrections.is_checked(table.select()).all()
