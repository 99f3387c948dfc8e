import json
from pathlib import Path

import numpy as np
import pytest

from napari_histonuclei import open_slide, read_annotations


@pytest.fixture
def blank():
    """Make a slide of 1000 by 760 pixels that is called case.svs."""

    def blank(mpp=0.5, origin=(0, 0), name="case.svs"):
        slide = open_slide(np.broadcast_to(np.uint8(255), (760, 1000, 3)), mpp=mpp)
        slide.name, slide.path, slide.bounds_origin = name, Path(name), origin
        return slide

    return blank


@pytest.fixture
def imported(tmp_path, blank):
    """Write text, bytes or JSON to a file, and import it."""

    def imported(name, content, slide=None, reader=read_annotations, **options):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return reader(tmp_path / name, slide or blank(), **options)

    return imported
