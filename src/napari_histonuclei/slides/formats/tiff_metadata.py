"""What SVS, OME, ImageJ and plain TIFF metadata say of each image in a file."""

from __future__ import annotations

import re
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import tifffile
from defusedxml import ElementTree

from ..pixel_size import declared_pixel_size
from ..source import PixelSize
from .channels import Channel
from .scenes import names_a_preview

_RESOLUTION_UNITS = {2: "in", 3: "cm", 4: "mm", 5: "µm"}
_FLUORESCENCE_FIELDS = {"Fluor", "EmissionWavelength", "ExcitationWavelength"}
_CONTRAST_FIELDS = ("IlluminationType", "ContrastMethod", "AcquisitionMode")
#: Aperio's NewSubfileType for a macro photograph.
_MACRO = 9


class ImageFacts(NamedTuple):
    """What is known of one image before any of it is decoded."""

    name: str
    pixel_size: PixelSize | None
    #: The size in the resolution tags, where the file also states one elsewhere.
    second_pixel_size: PixelSize | None = None
    magnification: str | None = None
    channels: tuple[Channel, ...] = ()
    #: The size is in a field that writers fill with 1 when they know none.
    size_is_required: bool = False


def ome_images(file: tifffile.TiffFile) -> list[Element]:
    """The Image elements of an OME-TIFF, and none for any other TIFF."""
    try:
        return list(ElementTree.fromstring(file.ome_metadata or "<none/>").findall("{*}Image"))
    except ElementTree.ParseError:  # anonymisers blank it, and tifffile then reads plain pages
        return []


def image_facts(file: tifffile.TiffFile) -> list[ImageFacts]:
    """The facts of each of the file's series."""
    unmatched = ome_images(file)
    facts = []
    for series in file.series:
        # Series keep the order of the metadata, but leave out images that have no pages.
        image = next((one for one in unmatched if _describes(one, series)), None)
        if image is None:
            facts.append(_page_facts(file, series))
        else:
            unmatched.remove(image)
            facts.append(_ome_facts(image, _page_facts(file, series)))
    return facts


def _describes(image: Element, series: tifffile.TiffPageSeries) -> bool:
    pixels = image.find("{*}Pixels")
    if series.kind != "ome" or pixels is None or image.get("Name", "") != (series.name or ""):
        return False
    size = (int(pixels.get("SizeX", 0)), int(pixels.get("SizeY", 0)))
    return size == (series.keyframe.imagewidth, series.keyframe.imagelength)


def _ome_facts(image: Element, tags: ImageFacts) -> ImageFacts:
    pixels = image.find("{*}Pixels")
    assert pixels is not None
    channels = tuple(map(_ome_channel, pixels.findall("{*}Channel")))
    if "PhysicalSizeX" not in pixels.attrib:
        return tags._replace(channels=channels)
    size = declared_pixel_size(
        pixels.get("PhysicalSizeX"),
        pixels.get("PhysicalSizeY"),
        pixels.get("PhysicalSizeXUnit", "µm"),
        "OME metadata",
    )
    return ImageFacts(tags.name, size, tags.pixel_size, channels=channels, size_is_required=True)


def _ome_channel(channel: Element) -> Channel:
    packed = channel.get("Color", "")  # RGBA in a signed 32-bit number
    is_number = re.fullmatch(r"-?\d+", packed)
    shown_as = tuple((int(packed) % 2**32).to_bytes(4)[:3]) if is_number else ()
    contrast = " ".join(channel.get(field, "") for field in _CONTRAST_FIELDS).lower()
    fluorescent = "fluor" in contrast or bool(_FLUORESCENCE_FIELDS & channel.attrib.keys())
    if channel.get("SamplesPerPixel", "1") != "1":
        return Channel()  # a colour camera, whose channel keeps the last filter's fields
    return Channel(channel.get("Name", ""), shown_as, fluorescent)


def _page_facts(file: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> ImageFacts:
    page, imagej = series.keyframe, file.imagej_metadata or {}
    size = None
    if all(page.resolution):
        unit = imagej.get("unit") or _RESOLUTION_UNITS.get(page.resolutionunit)
        across, down = page.resolution
        size = declared_pixel_size(1 / across, 1 / down, unit, "the TIFF resolution tags")
    facts = ImageFacts(image_name(series), size, size_is_required=bool(imagej))
    if file.is_svs:
        parts = page.description.replace(" ", "").split("|")
        fields = dict(part.partition("=")[::2] for part in parts)
        if "MPP" in fields:
            scanners = declared_pixel_size(fields["MPP"], None, "µm", "the scanner")
            facts = ImageFacts(facts.name, scanners, size, fields.get("AppMag"))
        if "Dye" in fields:
            facts = facts._replace(channels=(Channel(fields["Dye"], fluorescent=True),))
    elif page.samplesperpixel == 1 and file.is_qpi:  # brightfield scans are stored as RGB
        facts = facts._replace(channels=(Channel(fluorescent=True),))
    elif page.samplesperpixel == 1:
        facts = facts._replace(channels=_imagej_channels(imagej))
    return facts


def _imagej_channels(metadata: dict[str, Any]) -> tuple[Channel, ...]:
    count = metadata.get("channels", 0)
    names, tables = (metadata.get(key) for key in ("Labels", "LUTs"))
    if not isinstance(names, list) or len(names) < count:
        names = [""] * count
    if not isinstance(tables, list) or len(tables) < count:
        return tuple(Channel(name) for name in names[:count])
    return tuple(Channel(names[i], tuple(tables[i][:, -1].tolist())) for i in range(count))


def image_name(series: tifffile.TiffPageSeries) -> str:
    """The series' name, unless its page says that it is a label or the like."""
    page = series.keyframe
    if page.subfiletype == _MACRO:
        return "macro"
    # Aperio's second line is "label 387x463". Other writers give only the word.
    for line in [*page.description.splitlines()[:2], str(page.tags.valueof("PageName", ""))]:
        if len(line) < 80 and names_a_preview(text := re.sub(r"\d+x\d+", "", line)):
            return text
    return series.name or ""
