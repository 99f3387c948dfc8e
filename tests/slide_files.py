"""Small slide files, written as scanners and converters write them."""

import struct

import cv2
import imagecodecs
import numpy as np
import openslide
import tifffile
import zarr

APERIO = "Aperio Image Library v12\n"
TILE = 128


def whole(slide):
    return slide.read(0, 0, slide.width, slide.height).rgb


def planes(rgb):
    return np.moveaxis(rgb, 2, 0)


def with_alpha(rgb):
    return np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)])


def reduced(rgb, factor):
    return cv2.resize(rgb, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)


def difference(a, b):
    return np.abs(a.astype(int) - b).mean()


def by_openslide(path):
    with openslide.OpenSlide(path) as slide:
        return np.asarray(slide.read_region((0, 0), 0, slide.dimensions))


def tiles(rgb):
    corners = [(y, x) for y in range(0, len(rgb), TILE) for x in range(0, rgb.shape[1], TILE)]
    return [np.ascontiguousarray(rgb[y : y + TILE, x : x + TILE]) for y, x in corners]


def write_level(tiff, rgb, encode, *, empty=(), description=f"{APERIO}|MPP = 0.5", **options):
    """Write tiles that ``encode`` compresses, leaving those numbered in ``empty`` with no data."""
    data = [b"" if at in empty else bytes(encode(tile)) for at, tile in enumerate(tiles(rgb))]
    tiff.write(
        iter(data),
        shape=rgb.shape,
        dtype=rgb.dtype,
        tile=(TILE, TILE),
        description=description,
        metadata=None,
        **{"compression": "jpeg", **options},
    )


def write_aperio(path, rgb, *, empty=(), empty_reduced=()):
    with tifffile.TiffWriter(path) as tiff:
        write_level(tiff, rgb, imagecodecs.jpeg8_encode, empty=empty)
        tiff.write(reduced(rgb, 8), description=APERIO, metadata=None)
        write_level(tiff, reduced(rgb, 4), imagecodecs.jpeg8_encode, empty=empty_reduced)


def subsampled_jpeg2000(ycbcr):
    """A 4:2:2 codestream, spliced from three grey ones since no encoder at hand makes it."""
    components = (ycbcr[..., 0], ycbcr[:, ::2, 1], ycbcr[:, ::2, 2])
    streams = [
        bytes(imagecodecs.jpeg2k_encode(part.copy(), codecformat="j2k", resolutions=1))
        for part in components
    ]
    packets = b"".join(stream[stream.index(b"\xff\x93") + 2 : -2] for stream in streams)
    luma = streams[0]
    sizes = b"\xff\x4f\xff\x51\x00\x2f" + luma[6:40] + bytes([0, 3, 7, 1, 1, 7, 2, 1, 7, 2, 1])
    tile = struct.pack(">HHHIBBH", 0xFF90, 10, 0, 14 + len(packets), 0, 1, 0xFF93)
    return sizes + luma[45 : luma.index(b"\xff\x90")] + tile + packets + b"\xff\xd9"


def write_channels(path, channels, **fields):
    metadata = {"axes": "CYX", "Channel": fields}
    tifffile.imwrite(path, channels, photometric="minisblack", ome=True, metadata=metadata)


def write_ome_images(path, images):
    """Write (name, pixels, µm per pixel) as the images of one OME-TIFF."""
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for name, rgb, mpp in images:
            size = {"PhysicalSizeX": mpp, "PhysicalSizeY": mpp} if mpp else {}
            tiff.write(rgb, tile=(TILE, TILE), metadata={"Name": name, **size})


def write_zarr_image(path, levels, *, name="", mpp=0.5, axes="cyx", **attributes):
    group = zarr.open_group(path, mode="w", zarr_format=2)
    for number, level in enumerate(levels):
        chunks = (*[1] * (len(axes) - 2), TILE, TILE)
        group.create_array(str(number), data=level, chunks=chunks, fill_value=0)
    scale = [{"type": "scale", "scale": [*[1] * (len(axes) - 2), mpp, mpp]}]
    image = {
        "name": name,
        "axes": [{"name": axis, "unit": "micrometer"} for axis in axes],
        "datasets": [
            {"path": str(number), "coordinateTransformations": scale}
            for number in range(len(levels))
        ],
    }
    group.attrs.update({"multiscales": [image], **attributes})


def write_dicom(path, rgb):
    """An uncompressed whole-slide DICOM file of one tile."""

    def element(group, number, kind, value):
        value += (b"\0" if kind == "UI" else b" ") * (len(value) % 2)
        length = struct.pack("<xxI" if kind == "OB" else "<H", len(value))
        return struct.pack("<HH", group, number) + kind.encode() + length + value

    height, width = rgb.shape[:2]
    whole_slide = b"1.2.840.10008.5.1.4.1.1.77.1.6"
    meta = element(2, 2, "UI", whole_slide) + element(2, 0x10, "UI", b"1.2.840.10008.1.2.1")
    short = {2: 3, 6: 0, 0x10: height, 0x11: width, 0x100: 8, 0x101: 8, 0x102: 7, 0x103: 0}
    fields = [
        (8, 8, "CS", rb"ORIGINAL\PRIMARY\VOLUME\NONE"),
        (8, 0x16, "UI", whole_slide),
        (8, 0x18, "UI", b"2.25.11"),
        (0x20, 0xE, "UI", b"2.25.1"),
        (0x20, 0x9311, "CS", b"TILED_FULL"),
        (0x28, 4, "CS", b"RGB"),
        (0x28, 8, "IS", b"1"),
        *((0x28, number, "US", struct.pack("<H", value)) for number, value in short.items()),
        (0x48, 6, "UL", struct.pack("<I", width)),
        (0x48, 7, "UL", struct.pack("<I", height)),
        (0x7FE0, 0x10, "OB", rgb.tobytes()),
    ]
    start = bytes(128) + b"DICM" + element(2, 0, "UL", struct.pack("<I", len(meta)))
    path.write_bytes(start + meta + b"".join(element(*field) for field in sorted(fields)))
