"""Which files in a folder are slides, and what is said of those that cannot be read."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from slide_files import whole, write_channels, write_dicom

from napari_histonuclei import HistonucleiError, open_slide
from napari_histonuclei.slides.formats.opening import find_slides


def found(folder):
    return sorted(path.relative_to(folder).as_posix() for path in find_slides(folder))


def test_every_possible_slide_is_listed_and_no_companion(tmp_path, rgb):
    slides = ["a.qptiff", "b.tf8", "c.vsi", "d.isyntax", "e.mrxs", "f.vms", "g.SVS", "no ending"]
    companions = ["_c_/stack1/frame_t.ets", "e/Data0.tif", "f(1,0).jpg", "g_label.png", "._g.SVS"]
    for name in slides + companions:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(tmp_path / name, rgb[:16, :16])
    (tmp_path / "f.vms").write_text("[Virtual Microscope Specimen]\nImageFile(1,0)=f(1,0).jpg\n")
    (tmp_path / "notes").write_text("no slide")
    assert found(tmp_path) == slides


def test_a_multi_file_ome_tiff_is_one_slide(tmp_path, rgb):
    parts = "".join(
        f'<TiffData FirstC="{c}" IFD="0"><UUID FileName="{c}.tif">urn:uuid:{c}</UUID></TiffData>'
        for c in range(3)
    )
    for c in range(3):
        xml = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{c}"><Image><Pixels DimensionOrder="XYCZT" '
            f'SizeX="64" SizeY="32" SizeC="3" SizeZ="1" SizeT="1">{parts}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / f"{c}.tif", rgb[:32, :64, c], description=xml, metadata=None)
    assert found(tmp_path) == ["0.tif"]
    assert np.array_equal(whole(open_slide(tmp_path / "0.tif")), rgb[:32, :64])


@pytest.mark.parametrize("name", ["IM0001", "1.2.840.77", "level.dcm"])
def test_dicom_opens_whatever_its_ending_and_despite_macos_twins(tmp_path, rgb, name):
    write_dicom(tmp_path / name, rgb[300:364, 400:464])
    (tmp_path / f"._{name}").write_bytes(b"\0\5\26\7" + bytes(4092))
    assert list(find_slides(tmp_path)) == [tmp_path]
    with open_slide(tmp_path) as slide:
        assert np.array_equal(whole(slide), rgb[300:364, 400:464])


@pytest.mark.parametrize("name", ["a.vsi", "a.isyntax", "a.ND2"])
def test_an_unsupported_kind_says_how_to_convert_it_and_never_opens_a_preview(tmp_path, rgb, name):
    tifffile.imwrite(tmp_path / name, rgb[:64, :64])
    with pytest.raises(HistonucleiError, match=r"not supported.*(Convert|Export)"):
        open_slide(tmp_path / name)


def test_a_variant_that_openslide_refuses_is_not_called_damaged(tmp_path, rgb):
    images = "".join(
        f'<image><pixels><dimension sizeX="64" sizeY="64" r="0" ifd="{page}"/></pixels>'
        '<view sizeX="9" sizeY="9" offsetX="5" offsetY="5"/><scanSettings><objectiveSettings>'
        f"<objective>{power}</objective></objectiveSettings><illuminationSettings>"
        "<illuminationSource>brightfield</illuminationSource></illuminationSettings>"
        "</scanSettings></image>"
        for page, power in enumerate((20, 40))
    )
    xml = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection sizeX="99" sizeY="99">{images}</collection></scn>'
    )
    pages = np.stack([rgb[:64, :64]] * 2)
    tifffile.imwrite(tmp_path / "a.scn", pages, tile=(64, 64), description=xml, metadata=None)
    with pytest.raises(HistonucleiError, match=r"kind of Leica file is not supported\. Convert"):
        open_slide(tmp_path / "a.scn")


def test_our_results_are_no_slides_whatever_they_are_called(version_1, rgb):
    folder = version_1 / "results"
    for number, file in enumerate([*folder.glob("*.tif"), *folder.glob("*.jpg")]):
        file.rename(folder / f"{number}{file.suffix}")
    densities = np.ones((3, 32, 32), np.float32)
    write_channels(folder / "s.tif", densities, Name=["hematoxylin", "eosin", "residual"])
    Image.fromarray(rgb).save(folder / "new.jpg", comment="napari-histonuclei")
    Image.fromarray(rgb[200:560, :968]).save(folder / "photo.overview.jpg", quality=85)
    assert found(folder) == ["photo.overview.jpg"]
    with pytest.raises(HistonucleiError, match="result of an earlier analysis"):
        open_slide(folder / "s.tif").require_brightfield()


@pytest.mark.slow
def test_what_the_commands_write_today_is_not_listed(command, slide_file, tmp_path):
    for analysis in ("stains", "patches"):
        command(analysis, slide_file, "-o", tmp_path / "results")
    assert len(list((tmp_path / "results").glob("*.tif"))) >= 2
    assert found(tmp_path / "results") == []
