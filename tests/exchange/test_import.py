import json
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_histonuclei import HistonucleiError, export_nuclei, open_slide, read_annotations
from napari_histonuclei.study.document import SlideDocument
from napari_histonuclei.study.edits import points
from napari_histonuclei.study.edits.imports import plan_import
from napari_histonuclei.study.folder import StudyFolder
from napari_histonuclei.training.detection.fields import field_at

POINTS = [[900.5, 20.25, "tumour"], [30, 700, "lymphocyte é"]]


@pytest.fixture
def read(tmp_path, rgb):
    def read(name, text, origin=(0, 0), encoding="utf-8", **options):
        (tmp_path / name).write_text(text, encoding, newline="")
        slide = open_slide(rgb, mpp=0.5)
        slide.bounds_origin = origin
        return read_annotations(tmp_path / name, slide, **options)

    return read


def rows(found):
    return found.points[["x", "y", "class"]].to_numpy().tolist()


TABLES = {
    "clean": "x,y,class\n900.5,20.25,tumour\n30,700,lymphocyte é\n",
    "semicolons and decimal commas": "X;Y;Class\r\n900,5;20,25;tumour\r\n30;700;lymphocyte é\r\n",
    "a title and empty rows": (
        "My nuclei, 2024\n\n,,\n Y , X , class\n20.25,900.5,tumour\n,,\n\n700,30,lymphocyte é"
    ),
    "quoted": '"x","y","class"\n"900,5","20,25","tumour"\n"30","700","lymphocyte é"\n',
    "three decimals": "x;y;class\n900,500;20,250;tumour\n30,000;700,000;lymphocyte é\n",
    "a total": "n,x,y,class\n1,900.5,20.25,tumour\n2,30,700,lymphocyte é\nTotal,930.5,720.25,\n",
    "R's row names": "x\ty\tlabel\n1\t900.5\t20.25\ttumour\n2\t30\t700\tlymphocyte é\n",
    "tabs": "x\ty\tclass\n900.5\t20.25\ttumour\n30\t700\tlymphocyte é\n",
    "napari": (
        "index,axis-0,axis-1,axis-2,class\n0.0,7,20.25,900.5,tumour\n1.0,7,700,30,lymphocyte é\n"
    ),
    "QuPath's points": (
        "x\ty\tclass\tname\tcolor\n901\t20.75\ttumour\t\t-1\n30.5\t700.5\tlymphocyte é\t\t-1\n"
    ),
    "QuPath's measurements": (
        "Image\tObject type\tClassification\tCentroid X µm\tCentroid Y µm\n"
        "a\tAnnotation\t\t9\t9\na\tCell\ttumour\t450.5\t10.375\n"
        "a\tCell\tlymphocyte é\t15.25\t350.25\n"
    ),
    "Fiji's results": " ,Area,X,Y,class\n1,9,901,20.75,tumour\n2,9,30.5,700.5,lymphocyte é\n",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("form", TABLES)
def test_tables_as_people_save_them_give_the_same_points(read, form, encoding):
    assert rows(read("t.csv", TABLES[form], encoding=encoding)) == POINTS


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.csv", "x;y\n1,234;5\n", "thousands or decimals"),
        ("t.csv", "x,y\n900,5,20,25\n", "line 2: there are more values"),
        ("t.csv", "x,y\n1,2\n\n3,four\n", "line 4: 'four'"),
        ("t.csv", "x;y\n7;100;200\n", "more values"),
        ("t.csv", "x,y,x\n1,2,3\n", "two columns"),
        ("t.csv", "1,2\n3,4\n", "no header"),
        ("t.csv", "x,y\n", "no points"),
        ("t.geojson", "[" * 100_000, "nested"),
        ("t.geojson", '{"type": "Point", "coordinates": [NaN, 1]}', "not a number"),
        ("t.geojson", '{"type": "Point"}', "missing"),
        ("t.xml", "<html/>", "not from ImageScope"),
        (
            "t.xml",
            '<!DOCTYPE a [<!ENTITY b "c">]><Annotations>&b;</Annotations>',
            "cannot be imported",
        ),
    ],
    ids=lambda value: value[:24],
)
def test_an_ambiguous_or_broken_file_names_the_cause(read, name, text, cause):
    with pytest.raises(HistonucleiError, match=cause):
        read(name, text)


@pytest.mark.parametrize(
    "text", ["x;y\n1.000;20,5\n", 'x,y\n"1,000",20.5\n', "x;y\n1 000,0;20,5\n"]
)
def test_other_numbers_in_the_table_show_what_marks_thousands(read, text):
    assert rows(read("t.csv", text))[0][:2] == pytest.approx([1000, 20.5], abs=0.6)


def square(x, y, side):
    return [[x, y], [x + side, y], [x + side, y + side], [x, y + side], [x, y]]


def polygon(*rings):
    return {"type": "Polygon", "coordinates": list(rings)}


GEOJSON = json.dumps(
    [
        {
            "type": "Feature",
            "id": "PathCellObject",
            "geometry": polygon(square(0, 0, 300)),
            "nucleusGeometry": polygon(square(100, 20, 10)),
            "properties": {
                "classification": {"name": "Tumor"},
                "measurements": [{"name": "Area", "value": float("nan")}],
            },
        },
        {
            "type": "Feature",
            "geometry": polygon(square(200, 200, 300), square(300, 300, 100)),
            "properties": {
                "objectType": "annotation",
                "name": "core",
                "measurements": {"a": "NaN"},
            },
        },
        {"type": "MultiPoint", "coordinates": [[1, 2], [5000, 2]]},
    ]
)
IMAGESCOPE = """<?xml version="1.0"?><Annotations><Annotation Name="tumour"><Regions>
<Region Type="2"><Vertices><Vertex X="896" Y="15.75"/><Vertex X="906" Y="25.75"/>
</Vertices></Region>
<Region Type="2" Text="core"><Vertices><Vertex X="0" Y="0"/><Vertex X="400" Y="200"/>
</Vertices></Region>
</Regions></Annotation></Annotations>"""
ASAP = """<ASAP_Annotations><Annotations><Annotation Type="PointSet" PartOfGroup="tumour">
<Coordinates><Coordinate Order="0" X="901" Y="20,75"/></Coordinates>
</Annotation></Annotations></ASAP_Annotations>"""
COUNTER = """<CellCounter_Marker_File><Marker_Data><Marker_Type><Type>1</Type><Name>tumour</Name>
<Marker><MarkerX>900.5</MarkerX><MarkerY>20.25</MarkerY></Marker></Marker_Type></Marker_Data>
</CellCounter_Marker_File>"""


def test_geojson_is_moved_by_the_bounds_and_warns_of_points_off_the_slide(read):
    found = read("a.geojson", GEOJSON, origin=(40, 30))
    assert rows(found) == [[40.5, 31.5, ""], [144.5, 54.5, "Tumor"]]
    assert found.points.source.tolist() == ["person", "model"]
    [(name, region)] = [(r.name, r.shape) for r in found.regions]
    assert (name, region.area, region.bounds[:2]) == ("core", 80_000, (239.5, 229.5))
    assert "1 of 3 points lie outside" in found.notes[-1]


@pytest.mark.parametrize(
    "text", [IMAGESCOPE, ASAP, COUNTER], ids=["ImageScope", "ASAP", "Cell Counter"]
)
def test_xml_gives_the_centres_of_outlines_and_no_bounds_offset(read, text):
    assert rows(read("a.XML", text, origin=(40, 30))) == POINTS[:1]


def test_a_large_outline_is_a_region(read):
    [(name, region)] = [(r.name, r.shape) for r in read("a.xml", IMAGESCOPE).regions]
    assert (name, region.area) == ("core", pytest.approx(np.pi * 200 * 100, rel=0.01))


def test_a_calibrated_table_is_converted_on_request(read):
    assert rows(read("a.csv", "x,y\n100,50\n", in_microns=True)) == [[200, 100, ""]]


@settings(max_examples=150)
@given(
    sample=st.sampled_from(
        [
            ("a.geojson", GEOJSON),
            ("a.xml", IMAGESCOPE),
            ("a.xml", ASAP),
            ("a.csv", TABLES["quoted"]),
        ]
    ),
    place=st.floats(0, 1),
    cut=st.integers(0, 12),
    junk=st.sampled_from(["", "null", "[]", '"', ",", "\0", "1e999", "{}", "<", "-"]),
)
def test_an_altered_file_gives_points_on_the_slide_or_a_clear_error(read, sample, place, cut, junk):
    name, text = sample
    at = int(place * len(text))
    try:
        found = read(name, text[:at] + junk + text[at + cut :])
    except HistonucleiError as error:
        assert name in str(error)  # noqa: PT017
    else:
        assert found.points.x.between(-0.5, 1000).all()


def adopt(document, annotations, name, **options):
    document.apply(*plan_import(document.state, annotations, name, **options))


@pytest.mark.parametrize("kind", ["csv", "parquet", "geojson"])
def test_our_exports_read_back_unchanged(document, tmp_path, kind):
    state = document.state
    document.slide.bounds_origin = (17, 5)
    for index, name in enumerate(["=SUM(A1)", '<b>"é", x</b>', "'quoted", "NA"]):
        document.apply(points.classify(state.table, state.table.select()[[index]], name))
    document.apply(points.add(state.table, state.table.select().xy[50:51] + 4, "NA"))
    document.apply(points.add(state.table, [[0, 759]], ""))
    moved = state.table.select()[[80]]  # it becomes a person's, but its class does not
    document.apply(points.move(state.table, moved, moved.xy + 1))
    table = state.table
    path = tmp_path / f"n.{kind}"
    export_nuclei(table.to_frame(), path, origin=document.slide.bounds_origin)
    if kind == "csv":
        assert "'=SUM" in path.read_text()
    if kind == "geojson":
        json.loads(path.read_text(), parse_constant=pytest.fail)
    with closing(SlideDocument(document.slide, StudyFolder(tmp_path / "elsewhere"))) as fresh:
        adopt(fresh, read_annotations(path, document.slide), path.name)
        pd.testing.assert_frame_equal(
            fresh.state.table.to_frame(), table.to_frame(), check_categorical=False
        )


def test_a_models_class_on_a_persons_point_stays_the_models(read):
    table = "x,y,class,source,class_source\n1,1,a,person,model\n9,9,a,person,\n5,5,,person,\n"
    assert read("t.csv", table).points.class_source.tolist() == ["model", "person", "model"]


def test_imported_points_replace_detections_and_can_be_the_full_truth(document, read, drawn):
    truth = "x,y\n" + "".join(f"{x},{y}\n" for x, y in drawn[1][:40])
    document.apply(points.check(document.state.table, field_at(document.slide, 600, 400)))
    count = document.state.table.count()
    adopt(document, read("t.csv", truth), "t.csv")
    assert document.state.table.count() == pytest.approx(count, abs=2)
    document.undo()
    adopt(document, read("t.csv", truth), "t.csv", complete=True)
    assert document.state.table.count() == 40
    document.undo()
    assert document.state.table.count() == count


def test_only_this_slides_cells_are_taken_from_a_project_table(read):
    header = "Image\tName\tCentroid X px\tCentroid Y px\n"
    others = "b.svs\tcell\t1\t1\nc.svs\tcell\t2\t2\n"
    ours = "the image\tPathAnnotationObject\t9\t9\nthe image\tcell\t5.5\t6.5\n"
    assert rows(read("t.tsv", header + others + ours)) == [[5, 6, ""]]
    with pytest.raises(HistonucleiError, match="several images"):
        read("t.tsv", header + others)
