import io
import struct
import zipfile

import numpy as np
import pytest


def region(corners, kind=0, negative=0, text="", tag="Vertex", inside=""):
    vertices = "".join(f'<{tag} X="{x}" Y="{y}"/>' for x, y in corners)
    attributes = f'Type="{kind}" NegativeROA="{negative}" Text="{text}"'
    return f"<Region {attributes}>{inside}<Vertices>{vertices}</Vertices></Region>"


def layer(*regions, attributes="", inside=""):
    return f"<Annotation {attributes}>{inside}<Regions>{''.join(regions)}</Regions></Annotation>"


def document(*layers):
    return f"<Annotations>{''.join(layers)}</Annotations>"


def square(x, y, side):
    return [(x, y), (x + side, y), (x + side, y + side), (x, y + side)]


def arc(start, stop, count=90):
    turn = np.radians(np.linspace(start, stop, count))
    return np.column_stack([np.cos(turn), np.sin(turn)]) * 300 + 380


def areas(found):
    return [region.shape.area for region in found.regions]


def described(name, value=""):
    return f'<Attributes><Attribute Name="{name}" Value="{value}"/></Attributes>'


@pytest.mark.parametrize(
    "arcs",
    [
        [(0, 90), (90, 180), (180, 270), (270, 360)],
        [(181, 269), (89, 1), (359, 271), (91, 179)],
        [(0, 340), (340, 360)],
        [(0, 170), (170, 345)],
    ],
    ids=["in turn", "with gaps, in any order and direction", "a short last stroke", "left open"],
)
def test_an_outline_drawn_in_strokes_is_one_region(imported, arcs):
    found = imported("a.xml", document(layer(*(region(arc(*ends)) for ends in arcs))))
    assert areas(found) == [pytest.approx(np.pi * 300**2, rel=0.002)]
    assert found.points.empty


def test_neighbouring_outlines_are_not_taken_for_strokes(imported):
    column = (region(square(0, top, 150)) for top in (0, 150, 300))
    assert areas(imported("a.xml", document(layer(*column)))) == [150**2] * 3


def test_a_negative_region_is_a_hole_that_keeps_its_island_or_else_an_exclusion(imported):
    hole, island = region(square(100, 100, 500), negative=1), region(square(200, 200, 300))
    alone = region(square(800, 0, 100), negative=1)
    found = imported(
        "a.xml", document(layer(region(square(0, 0, 700)), hole, island), layer(alone))
    )
    assert areas(found) == [240_000, 90_000, 10_000]
    assert [region.is_excluded for region in found.regions] == [False, False, True]


@pytest.mark.parametrize(
    "place",
    [
        lambda name, at: layer(region(at), attributes=f'Name="{name}"'),
        lambda name, at: layer(region(at, text=name)),
        lambda name, at: layer(region(at, text=name), attributes='Name="Layer 1"'),
        lambda name, at: layer(region(at), inside=described(name)),
        lambda name, at: layer(region(at), inside=described("Description", name)),
        lambda name, at: layer(region(at, inside=described("1", name))),
    ],
)
def test_imagescopes_classes_are_found_wherever_they_are_kept(imported, place):
    layers = (place(name, square(50 * n, 9, 14)) for n, name in enumerate("aab"))
    assert imported("a.xml", document(*layers)).points["class"].tolist() == ["a", "a", "b"]


def test_unnamed_layers_are_classes_and_numbered_texts_are_not(imported):
    nuclei = [region(square(50 * n, 9, 14), text=f"cell {n}") for n in range(6)]
    found = imported("a.xml", document(layer(*nuclei[:3]), layer(*nuclei[3:])))
    assert found.points["class"].tolist() == ["Layer 1"] * 3 + ["Layer 2"] * 3


def test_halos_rectangles_ellipses_pins_and_rulers(imported):
    shapes = {
        "Rectangle": [(0, 0), (300, 200)],
        "Ellipse": [(400, 0), (600, 100)],
        "Pin": [(7.5, 8.5)],
        "Ruler": [(0, 0), (50, 50)],
    }
    regions = (region(corners, kind, tag="V") for kind, corners in shapes.items())
    text = document(layer(*regions, attributes='Name="Tumour" LineColor="65535"'))
    found = imported("a.annotations", text)
    assert areas(found) == pytest.approx([60_000, np.pi * 5000], rel=0.001)
    assert found.points[["x", "y", "class"]].to_numpy().tolist() == [[7, 8, "Tumour"]]
    assert found.class_colours == {"Tumour": "#ffff00"}


def test_asaps_spline_bulges_past_its_vertices(imported):
    corners = "".join(
        f'<Coordinate Order="{n}" X="{x}" Y="{y}"/>' for n, (x, y) in enumerate(arc(0, 300, 6))
    )
    text = f'<ASAP_Annotations><Annotation Type="Spline">{corners}</Annotation></ASAP_Annotations>'
    assert areas(imported("a.xml", text)) == [pytest.approx(274_718, rel=0.001)]


def roi(kind, corners, exact=False):
    corners = np.array(corners)
    (left, top), (right, bottom) = corners.min(axis=0).astype(int), corners.max(axis=0).astype(int)
    header = struct.pack(">4shBx4hH", b"Iout", 227, kind, top, left, bottom, right, len(corners))
    header = (header.ljust(50, b"\0") + struct.pack(">H", 128 * exact)).ljust(64, b"\0")
    offsets = (corners - (left, top)).T.astype(">i2").tobytes()
    return header + offsets + (corners.T.astype(">f4").tobytes() if exact else b"")


def test_a_set_of_imagej_rois_gives_nuclei_and_regions(imported):
    rois = {
        "0001-0001.roi": roi(0, square(100, 20, 10)),
        "0002-0002.roi": roi(0, square(200.25, 20, 10), exact=True),
        "0003-0003.roi": roi(10, [(7, 8)]),
        "Field.roi": roi(1, square(300, 300, 200)),
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in rois.items():
            archive.writestr(name, data)
    found = imported("RoiSet.zip", content.getvalue())
    assert found.points[["x", "y"]].to_numpy().tolist() == [[104.5, 24.5], [204.75, 24.5], [7, 8]]
    assert set(found.points["class"]) == {""}
    assert (areas(found), found.regions[0].name) == ([40_000], "Field")
