import pytest

from napari_histonuclei import HistonucleiError, read_annotations
from napari_histonuclei.exchange.importing.slide_names import OtherSlideError, regions_file_for

MEASUREMENTS = "Image\tObject type\tName\tCentroid X px\tCentroid Y px\n"


def test_qupaths_own_points_count_from_the_bounds_and_are_a_persons(imported, blank):
    text = "x\ty\tclass\tname\tcolor\t\n100.5\t200.5\tTumor\tPoints\t-3670016\n"
    found = imported("a.tsv", text, blank(origin=(40, 30)))
    assert found.points.iloc[0][["x", "y", "class", "source"]].tolist() == [
        140,
        230,
        "Tumor",
        "person",
    ]
    assert found.class_colours == {"Tumor": "#c80000"}


@pytest.mark.parametrize(
    ("text", "source"),
    [
        ("x\ty\tname\tcolor\n9\t9\tneoplastic\t-256\n", "model"),
        ("x\ty\tclass\tname\tcolor\n9\t9\t\tneoplastic\t-256\n", "model"),
        ("x\ty\tname\tcolor\t\n9\t9\tneoplastic\t-256\n", "person"),
        ("x,y,Cell type\n9,9,neoplastic\n", "person"),
        ("centroid-0,centroid-1,label,type\n9,9,1,neoplastic\n", "model"),
        ("Algorithm Name,XMin,XMax,YMin,YMax,Phenotype\nIHC,5,13,5,13,neoplastic\n", "model"),
    ],
    ids=["HoVer-NeXt", "HoVer-Net", "QuPath", "typed", "regionprops", "HALO"],
)
def test_a_table_knows_where_its_class_is_kept_and_whose_it_is(imported, text, source):
    [point] = imported("a.tsv", text).points.to_dict("records")
    assert (point["class"], point["source"]) == ("neoplastic", source)
    assert point["x"] == pytest.approx(9, abs=0.5)


@pytest.mark.parametrize(("column", "count"), [("label", 5), ("label", 100), ("class", 100)])
def test_ids_are_not_taken_for_classes(imported, column, count):
    found = imported("a.csv", f"x,y,{column}\n" + "".join(f"{n},9,c_{n}\n" for n in range(count)))
    assert found.points["class"].tolist() == [""] * count
    assert len(found.notes) == 1


def test_more_classes_than_a_slide_can_hold_are_refused(imported):
    with pytest.raises(HistonucleiError, match="70 classes"):
        imported("a.csv", "x,y,class\n" + "".join(f"{n},9,c{n % 70}\n" for n in range(700)))


@pytest.mark.parametrize("name", ["case.svs", "CASE.SVS - 20x", "case", r"D:\scans\case.ome.tif"])
def test_only_this_slides_cells_are_taken_and_not_those_of_a_name_that_starts_alike(imported, name):
    others = "".join(
        f"{other}\tCell\t\t1\t1\n" for other in ("case2.svs", "case.svs2.tif", "case b")
    )
    own = f"{name}\tTile\t\t2\t2\n{name}\t\tPathTileObject\t2\t2\n{name}\tCell\t\t5.5\t6.5\n"
    assert imported("a.tsv", MEASUREMENTS + others + own).points.x.tolist() == [5]


@pytest.mark.parametrize(
    ("text", "images"),
    [
        (MEASUREMENTS + "other.svs\tCell\t\t50.5\t60\n", ("other.svs",)),
        (" ,Label,Area,X,Y\n1,other.tif:0001-0002,9,50.5,60\n", ("other.tif",)),
        (
            MEASUREMENTS + "case.svs - 1\tCell\t\t50.5\t60\ncase.svs - 2\tCell\t\t9\t9\n",
            ("case.svs - 1", "case.svs - 2"),
        ),
    ],
    ids=["QuPath", "Fiji", "two scenes"],
)
def test_rows_for_another_slide_are_imported_only_if_the_caller_insists(imported, text, images):
    with pytest.raises(OtherSlideError, match=images[0]) as refusal:
        imported("a.txt", text)
    assert refusal.value.images == images
    found = imported("a.txt", text, image=images[0])
    assert (found.points.x.tolist(), set(found.points["class"])) == ([50], {""})


@pytest.mark.parametrize("header", [" ,Area,X,Y", " ,Mean,XM,YM"])
def test_fijis_inches_are_refused(imported, header):
    with pytest.raises(HistonucleiError, match="not in pixels"):
        imported("a.csv", f"{header}\n1,0,0.333,0.667\n2,0,2.333,2.167\n")


def test_the_slide_may_be_a_path(tmp_path, slide_file):
    (tmp_path / "a.csv").write_text("x um,y um\n50,60\n")
    assert read_annotations(tmp_path / "a.csv", slide_file).points.x.tolist() == [100]


@pytest.mark.parametrize(
    "name", ["a.1.geojson", "A.1.OME.TIF.xml", "a.1.ome.zip", "a.1.regions.geojson.gz"]
)
def test_a_folder_of_regions_has_one_file_named_after_each_slide(tmp_path, name):
    for decoy in ("a.10.geojson", "a.geojson", "a.1 b.xml", "a.1.nuclei.csv", "a.1.svs.xml"):
        (tmp_path / decoy).touch()
    with pytest.raises(HistonucleiError, match="no file of regions"):
        regions_file_for(tmp_path, "scans/a.1.ome.tif")
    (tmp_path / name).touch()
    assert regions_file_for(tmp_path, "scans/a.1.ome.tif").name == name


def test_two_files_of_regions_for_one_slide_are_refused(tmp_path):
    for name in ("a.xml", "a.geojson"):
        (tmp_path / name).touch()
    with pytest.raises(HistonucleiError, match="several files"):
        regions_file_for(tmp_path, "a.svs")


def test_the_spellings_of_a_class_are_one_class(imported):
    names = ["T cellé", "t\u00a0celle\u0301", "T cellé"]
    found = imported("a.csv", "x,y,class\n" + "".join(f"9,9,{name}\n" for name in names))
    assert found.points["class"].tolist() == ["T cellé"] * 3


def test_empty_columns_are_harmless_and_points_that_may_mark_thousands_are_not(imported):
    assert imported("a.csv", "x,y,,\n9,8,,\n").points.y.tolist() == [8]
    with pytest.raises(HistonucleiError, match=r"the point in '1\.100'"):
        imported("a.csv", "x;y\n1.100;30\n200;40\n")


def test_a_persons_own_columns_are_not_taken_for_a_score_or_an_image(imported):
    points = imported("a.csv", "x,y,confidence,slide\n9,8,high,second\n").points
    assert points.source.tolist() == ["person"]
