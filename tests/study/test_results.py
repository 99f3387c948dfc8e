import openpyxl
import pandas as pd
import pytest

from napari_histonuclei import (
    HistonucleiWarning,
    Region,
    __version__,
    detect_nuclei,
    open_study,
    summarise,
)
from napari_histonuclei.cohort.run_on_all import run_on_all
from napari_histonuclei.core.geometry import pixel_box
from napari_histonuclei.study import access
from napari_histonuclei.study.chosen_analyses import make_analysis
from napari_histonuclei.study.edits import points, regions
from napari_histonuclei.study.receiving import Receiver, run_and_send
from napari_histonuclei.study.study_classes import rename_nucleus_class, rename_region_class

FIGURES = ["region_class", "class", "nuclei", "tissue_mm2", "nuclei_per_mm2"]


def standings(study):
    return study.results().groupby("slide").status.first().tolist()


def test_the_table_has_the_counts_that_python_finds_in_the_same_regions(analysed, scans):
    table = open_study(analysed.folder.path).results()
    assert (set(table.status), table.out_of_date.any()) == ({"ok"}, False)
    for slide in ("a.ome.tif", "b.ome.tif", "c.ome.tif"):
        own = analysed.regions(slide)
        nuclei = detect_nuclei(scans / slide, model="cnn-breast", regions=own)
        expected = summarise(nuclei, by="region_class" if own else "slide")[FIGURES]
        assert (
            table[table.slide == slide][FIGURES].to_numpy().tolist() == expected.to_numpy().tolist()
        )
        assert analysed.nuclei(slide)[["x", "y"]].equals(nuclei[["x", "y"]])
    by_region = analysed.results("region").query("slide == 'a.ome.tif'")
    assert by_region.region.unique().tolist() == ["Tumour 1", "Tumour 2", "Stroma 1"]


def test_a_slide_with_no_result_has_a_row_that_says_so(study):
    run_on_all(study, study.slides[:1])
    study.folder.work_file_named(study.slides[1].id).write_bytes(b"spoilt" * 100)
    rows = study.results().query("slide != 'a.ome.tif'")
    assert rows.status.tolist() == ["saved work unreadable", "not analysed"]
    assert rows.nuclei.isna().all()


def new_region(document):
    document.apply(regions.add(document.state, [Region(pixel_box(0, 200, 200, 200))]))


def erase_tissue(document):
    mask = document.state.tissue.latest.mask.copy()
    mask[:20] = False
    document.paint_tissue(mask)


@pytest.mark.parametrize(
    ("change", "standing", "reason"),
    [
        (new_region, "partly analysed", "of the tissue in Region 1 was searched"),
        (erase_tissue, "out of date", "tissue mask has changed"),
        (lambda document: document.set_mpp(0.45), "out of date", "pixel size has changed"),
        (lambda document: document.set_threshold(0.7), "out of date", "threshold is 0.7"),
    ],
)
def test_a_change_to_a_slide_shows_until_it_is_run_again(
    analysed, opened, change, standing, reason
):
    with opened(analysed, "a.ome.tif") as document:
        change(document)
        assert standings(analysed) == [standing, "ok", "ok"]
    assert reason in analysed.results().warnings[0]
    assert "To resolve before publishing" in analysed.methods()
    assert [outcome.analysed for outcome in run_on_all(analysed)] == [["nuclei"], [], []]
    assert standings(analysed) == ["ok"] * 3


def test_another_model_outdates_every_slide_in_python_too(analysed):
    analysed.choose_analyses(nuclei={"model": "cnn"})
    assert analysed.results().out_of_date.all()
    with pytest.warns(HistonucleiWarning, match="not made with the study's model"):
        analysed.nuclei("a.ome.tif")


def test_figures_are_kept_but_never_those_of_work_that_changed_meanwhile(
    analysed, opened, monkeypatch
):
    make_digest, made = access.make_digest, []

    def while_the_user_edits(state):
        made.append(state.facts.name)
        if len(made) == 1:
            with opened(analysed, "c.ome.tif") as document:
                document.apply(points.add(document.state.table, [[3, 3]]))
        return make_digest(state)

    count = analysed.results().nuclei.iloc[-4]
    with opened(analysed, "c.ome.tif") as document:
        document.apply(points.add(document.state.table, [[3, 390]]))
    monkeypatch.setattr(access, "make_digest", while_the_user_edits)
    counts = [analysed.results("slide").query("`class` == 'all'").nuclei.iloc[-1] for _ in range(3)]
    assert (counts, made) == ([count + 1, count + 2, count + 2], ["c.ome.tif"] * 2)


@pytest.mark.slow
def test_patch_areas_and_subtypes_are_in_the_same_table(study, subtype_model, opened):
    chosen = {"patches": {"stride_um": 8}, "subtype": {"model": str(subtype_model)}}
    study.choose_analyses(**chosen)
    assert [one.failure for one in run_on_all(study, study.slides[:1])] == [""]
    table = study.results().query("slide == 'a.ome.tif'").set_index(["analysis", "region", "class"])
    assert set(table.status) == {"ok"}
    assert table.area_mm2["patches", "All Stroma", "all"] == pytest.approx(0.01, rel=0.15)
    assert table.prediction["subtype", "Tumour 2", "all"] in ("cellular", "fibrous", "undetermined")

    study.choose_analyses(**chosen | {"patches": {"stride_um": 4}})
    with opened(study, "a.ome.tif") as document:
        document.apply(regions.delete(document.state, [document.state.regions[0].id]))
    assert set(next(study.statuses()).out_of_date) == {"patches", "subtype"}


@pytest.mark.slow
def test_a_subtype_that_was_stopped_early_says_so(study, subtype_model, opened):
    study.choose_analyses(subtype={"model": str(subtype_model)})
    analysis, messages = make_analysis("subtype", study.analyses["subtype"], study.folder), []
    with opened(study, "c.ome.tif") as document:
        job = analysis.plan(document.state.scope(document.slide, in_regions=True))
        run_and_send(job, messages.append, None)
        (receiver := Receiver(document)).take(messages[:-1])
        assert standings(study)[2] == "partly analysed"
        receiver.take(messages[-1:])
        assert standings(study)[2] == "ok"


def test_exports_keep_text_as_text_and_state_the_methods(analysed, opened, tmp_path):
    analysed.assign(*analysed.slides, patient="007", group="=1+1")
    with opened(analysed, "b.ome.tif") as document:
        table = document.state.table
        document.apply(points.delete(table, table.select()[:2]))
        document.apply(points.check(table, pixel_box(0, 0, 100, 100)))
    results = analysed.results()

    book = openpyxl.load_workbook(*analysed.export(tmp_path / "results.xlsx"))
    first = {head.value: cell for head, cell in zip(*book["Results"]["1:2"], strict=True)}
    assert [
        (first[name].value, first[name].data_type) for name in ("patient", "group", "nuclei")
    ] == [
        ("007", "s"),
        ("=1+1", "s"),
        (results.nuclei[0], "n"),
    ]
    csv, methods = analysed.export(tmp_path / "results.csv")
    assert pd.read_csv(csv).nuclei_per_mm2.tolist() == results.nuclei_per_mm2.tolist()
    assert set(pd.read_csv(csv).group) == {"'=1+1"}
    text = methods.read_text("utf-8").strip()
    assert text == book["Methods"]["A1"].value
    for fact in (__version__, "3 slides from 1 patient", "cnn-breast", "removed 2", "in 1 field"):
        assert fact in text


def test_a_class_is_renamed_on_every_slide_even_those_analysed_later(study, opened):
    run_on_all(study, study.slides[:2])
    before = study.results().query("slide == 'b.ome.tif'").set_index("class").nuclei
    with opened(study, "a.ome.tif") as document:
        assert rename_nucleus_class(study, "lymphocyte", "stroma") == []
        assert rename_nucleus_class(study, "stroma", "host") == []
        assert rename_region_class(study, "tumour", "Carcinoma") == []
        assert document.state.regions[0].region_class == "Carcinoma"
    run_on_all(study)
    table = study.results()
    assert set(table["class"]) == {"all", "tumour", "host"}
    assert set(table.region_class) == {"Carcinoma", "Stroma", ""}
    after = table.query("slide == 'b.ome.tif'").set_index("class").nuclei
    assert after.host == before.lymphocyte + before.stroma
