"""Input past a stated limit is refused quickly, in a process whose memory and time are capped."""

import struct
import subprocess
import sys
import zlib

import numpy as np
import pandas as pd
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_histonuclei import (
    HistonucleiError,
    export_nuclei,
    load_model,
    open_slide,
    read_annotations,
)
from napari_histonuclei.models.model_file import write_model

CAPPED = """
import resource, sys
from pathlib import Path
import numpy as np
import pyarrow
import napari_histonuclei as h

def blank(side):
    return h.open_slide(np.broadcast_to(np.uint8(255), (side, side, 3)), mpp=0.5)

read, load, detect, slide = h.read_annotations, h.load_model, h.detect_nuclei, blank(1000)
# The cap is on addresses, and Arrow's allocator reserves 1 GiB of those when it is first used.
reserved = pyarrow.allocate_buffer(1)
in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for path in sorted(Path(sys.argv[1]).iterdir()):
    try:
        if path.suffix == ".safetensors":
            load(path)
        elif path.suffix in (".png", ".tif"):
            detect(path, mpp=0.5)
        else:
            read(path, slide)
    except h.HistonucleiError as error:
        print(error)
"""


def png_header(side):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return (
        b"\x89PNG\r\n\x1a\n"
        + header
        + chunk(b"IDAT", zlib.compress(bytes(99)))
        + chunk(b"IEND", b"")
    )


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
def test_what_is_past_a_limit_is_refused_under_a_cap(tmp_path):
    folder = tmp_path / "files"
    folder.mkdir()
    for name, size in {"huge.csv": 3e9, "huge.geojson": 3e9, "huge.safetensors": 6e8}.items():
        with (folder / name).open("wb") as file:
            file.truncate(int(size))
    (folder / "flat.png").write_bytes(png_header(60_000))
    tifffile.imwrite(
        folder / "flat.tif", np.zeros((8, 8, 3), np.uint8), compression="zlib", metadata=None
    )
    with tifffile.TiffFile(folder / "flat.tif", mode="r+") as tiff:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            tiff.pages[0].tags[tag].overwrite(60_000)
    (folder / "deep.geojson").write_text("[" * 1_000_000)
    (folder / "deep.xml").write_text(
        "<Annotations>" + "<Annotation>" * 200_000 + "</Annotation>" * 200_000 + "</Annotations>"
    )
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    (folder / "swollen.xml").write_text(f'<!DOCTYPE a [<!ENTITY e0 "ha">{entities}]><a>&e10;</a>')
    (folder / "rows.csv").write_text("x,y\n" + "1,1\n" * 21_000_000)
    (folder / "wide.csv").write_text("x,y" + ",z" * 40_000 + "\n" + "1,1\n" * 100_000)
    import pyarrow as pa
    import pyarrow.parquet

    ones = pa.table({axis: np.ones(1_000_000, np.int8) for axis in "xy"})
    pyarrow.parquet.write_table(pa.concat_tables([ones] * 21), folder / "rows.parquet")
    causes = {
        "deep.geojson": "nested too deeply",
        "deep.xml": "nested too deeply",
        "flat.png": "400 million",
        "flat.tif": "400 million",
        "huge.csv": "limit of 2 GB",
        "huge.geojson": "limit of 2 GB",
        "huge.safetensors": "500 MB",
        "rows.csv": "20 million rows",
        "rows.parquet": "20 million rows",
        "swollen.xml": "cannot be imported",
        "wide.csv": "500 million cells",
    }
    lines = subprocess.check_output([sys.executable, "-c", CAPPED, folder], text=True, timeout=90)
    for line, (name, cause) in zip(lines.splitlines(), causes.items(), strict=True):
        assert name in line
        assert cause in line


@settings(max_examples=60)
@given(
    kind=st.sampled_from(["parquet", "geojson"]), place=st.floats(0, 0.99), truncate=st.booleans()
)
def test_a_cut_export_is_refused_and_an_altered_one_never_crashes(tmp_path, kind, place, truncate):
    path, slide = tmp_path / f"n.{kind}", open_slide(np.zeros((99, 99, 3), np.uint8), mpp=1)
    nuclei = pd.DataFrame({"x": np.arange(20.0), "y": 5.0, "score": 0.5, "class": "a"})
    export_nuclei(nuclei, path)
    content = bytearray(path.read_bytes())
    at = int(place * len(content))
    content[at] ^= 0x55
    path.write_bytes(content[:at] if truncate else content)
    try:
        points = read_annotations(path, slide).points
    except HistonucleiError:
        return
    assert not truncate
    if kind == "parquet":  # its pages carry checksums
        assert np.array_equal(points[["x", "y"]], nuclei[["x", "y"]])


@settings(max_examples=40)
@given(name=st.sampled_from(["cnn", "log-cnn", "sdae"]), data=st.data())
def test_a_model_whose_arrays_do_not_fit_is_refused_though_its_checksum_holds(tmp_path, name, data):
    model = load_model(name)
    weights, key = dict(model.weights), data.draw(st.sampled_from(sorted(model.weights)))
    array = weights.pop(key)
    changes = [{}, {key: array[1:]}, {key: array * np.nan}, {key: array.astype(np.float64)}]
    write_model(tmp_path / "m", model.card, weights | data.draw(st.sampled_from(changes)))
    with pytest.raises(HistonucleiError, match="do not fit"):
        load_model(tmp_path / "m")
