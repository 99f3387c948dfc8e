"""Every command takes --regions, and export writes saved work."""

import json
import shutil
from dataclasses import replace

import pandas as pd
import pytest
import shapely
import tifffile
from PIL import Image

from napari_histonuclei import (
    Region,
    classify_patches,
    detect_nuclei,
    export_regions,
    read_regions,
    separate_stains,
    summarise,
)
from napari_histonuclei.core.geometry import pixel_box
from napari_histonuclei.study.edits import points, regions

FOLD = pixel_box(480, 0, 40, 760)
REGIONS = [
    Region(pixel_box(300, 240, 240, 200), "=A1", "Tumour"),
    Region(shapely.Point(560, 420).buffer(120), "A2", "Tumour"),
    Region(FOLD, "fold", "Exclude"),
]


@pytest.fixture
def outlines(tmp_path):
    (tmp_path / "outlines").mkdir()
    export_regions(REGIONS, tmp_path / "outlines/case.ome.geojson")
    return tmp_path / "outlines/case.ome.geojson"


@pytest.mark.parametrize("source", ["file", "folder", "saved"])
def test_detect_counts_in_regions_as_python_does(
    command, slide_file, outlines, tmp_path, source, request
):
    if source == "saved":
        document = request.getfixturevalue("document")
        document.apply(regions.add(document.state, REGIONS))
    given, out = {"file": outlines, "folder": outlines.parent}.get(source, source), tmp_path / "out"
    command("detect", slide_file, "-o", out, "--regions", given, "--model", "cnn-breast")
    found = detect_nuclei(slide_file, model="cnn-breast", regions=REGIONS)
    table, expected = pd.read_csv(out / "regions.csv"), summarise(found)
    assert set(table.file) == {str(slide_file)}
    assert table.region[table["class"] == "all"].tolist() == ["'=A1", "A2"]
    same = ["region_class", "class", "tissue_mm2", "nuclei", "nuclei_per_mm2", "share_searched"]
    same += ["slide", "model", "threshold", "mpp"]
    pd.testing.assert_frame_equal(table[same], expected[same], check_dtype=False)
    # The two regions overlap, and their class counts each nucleus once.
    assert pd.read_csv(out / "region_classes.csv").nuclei[0] == len(found)
    assert table.nuclei[table["class"] == "all"].sum() > len(found)
    nuclei = pd.read_csv(out / "case.ome.nuclei.csv")
    assert set(nuclei.region) == {"'=A1", "A2"}
    assert not shapely.contains_xy(FOLD, nuclei.x, nuclei.y).any()


def test_patches_and_stains_keep_to_regions(command, slide_file, outlines, tmp_path):
    out = tmp_path / "out"
    command("patches", slide_file, "-o", out, "--regions", outlines, "--stride", 5)
    command("stains", slide_file, "-o", out, "--regions", outlines)
    table = pd.read_csv(out / "regions.csv").query("region == 'A2'")
    patches = classify_patches(slide_file, regions=outlines, stride=5)
    assert not patches.class_areas_mm2(FOLD).any()
    areas = table[table.analysis == "patches"].area_mm2
    assert areas[1:].tolist() == pytest.approx(patches.class_areas_mm2(REGIONS[1].shape))
    assert table.tissue_mm2.tolist() == pytest.approx([areas.iloc[0]] * 4, rel=0.05)
    vectors = json.loads((out / "case.ome.stains.json").read_text())["vectors"]
    assert (
        tuple(map(tuple, vectors)) == separate_stains(slide_file, regions=outlines).stains.vectors
    )
    assert vectors != json.loads(separate_stains(slide_file).stains.model_dump_json())["vectors"]
    with tifffile.TiffFile(out / "case.ome.stains.ome.tif") as image:
        assert "[300, 240]" in image.ome_metadata


def test_subtype_gives_each_region_a_row(command, two_tissues, subtype_model, tmp_path):
    Image.fromarray(two_tissues).save(tmp_path / "two.png")
    whole = Region(pixel_box(0, 0, 900, 500), "core", "Tumour")
    export_regions([whole, Region(pixel_box(0, 0, 410, 500), "", "Exclude")], tmp_path / "r.json")
    options = ("--model", subtype_model, "--mpp", 0.5, "--regions", tmp_path / "r.json")
    command("subtype", tmp_path / "two.png", "-o", tmp_path / "out", *options)
    [row] = pd.read_csv(tmp_path / "out/regions.csv").itertuples()
    assert (row.region, row.region_class, row.prediction) == ("core", "Tumour", "fibrous")
    assert row.tissue_mm2 == pytest.approx(490 * 500 / 4e6, rel=0.03)


def test_a_run_is_redone_when_its_regions_change(command, slide_file, document, tmp_path):
    out = tmp_path / "out"

    def run(*options):
        command("detect", slide_file, "-o", out, *options)
        return (out / "case.ome.nuclei.csv").stat().st_mtime_ns

    run("--regions", "saved")
    assert "no regions" in pd.read_csv(out / "summary.csv").warnings[0]
    document.apply(regions.add(document.state, REGIONS[1:2]))
    assert run("--regions", "saved") == run("--regions", "saved")
    before = pd.read_csv(out / "regions.csv").nuclei[0]
    document.apply(regions.add(document.state, REGIONS[2:]))
    run("--regions", "saved")
    assert pd.read_csv(out / "regions.csv").nuclei[0] < before
    export_regions([replace(REGIONS[1], name="B")], tmp_path / "r.json")
    run("--regions", tmp_path / "r.json")
    assert pd.read_csv(out / "regions.csv")[["region", "nuclei"]].values.tolist() == [["B", before]]
    run()
    assert not (out / "regions.csv").exists()


def test_a_slide_never_gets_another_slides_regions(command, slide_file, outlines, tmp_path):
    other = shutil.copy(slide_file, tmp_path / "case2.tif")
    detect = ("detect", slide_file, other, "-o", tmp_path / "out", "--regions")
    assert "for one slide" in command(*detect, outlines, status=1)
    assert "does not exist" in command(*detect, tmp_path / "absent", status=1)
    command(*detect, outlines.parent, status=1)
    assert pd.read_csv(tmp_path / "out/summary.csv").status.tolist() == ["ok", "failed"]
    assert set(pd.read_csv(tmp_path / "out/regions.csv").file) == {str(slide_file)}


def test_export_writes_saved_work_and_follows_each_edit(command, slide_file, document, tmp_path):
    state, out = document.state, tmp_path / "out"

    def export():
        command("export", slide_file, "-o", out, "--study", document.folder.path)
        return pd.read_csv(out / "case.ome.nuclei.csv"), pd.read_csv(out / "regions.csv")

    nuclei, table = export()
    assert (table.region[0], table.nuclei[0]) == ("Whole slide", len(nuclei))
    assert len(nuclei) == len(detect_nuclei(slide_file))
    document.apply(regions.add(state, REGIONS))
    document.apply(points.add(state.table, [[600.25, 420]], "mitosis"))
    nuclei, table = export()
    assert len(nuclei) == state.table.count()
    assert nuclei[nuclei.source == "person"][["x", "region"]].values.tolist() == [[600.25, "A2"]]
    counts = table[table.region == "A2"].set_index("class").nuclei
    inside = shapely.contains_xy(REGIONS[1].shape, nuclei.x, nuclei.y).sum()
    assert counts.to_dict() == {"all": inside, "unclassified": inside - 1, "mitosis": 1}
    written = read_regions(out / "case.ome.nuclei.regions.geojson", slide_file)
    assert [one.id for one in written] == [one.id for one in REGIONS]


def test_export_names_a_slide_that_has_no_saved_work(command, slide_file, tmp_path):
    export = ("export", slide_file, "-o", tmp_path / "out")
    assert "no saved nuclei" in command(*export, status=1)
    assert "no study" in command(*export, "--study", tmp_path / "absent", status=1)
