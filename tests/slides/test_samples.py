import hashlib
import http.server
import threading
from functools import partial

import pandas as pd
import pytest

from napari_histonuclei import HistonucleiError, detect_nuclei
from napari_histonuclei.slides import samples
from napari_histonuclei.training.detection.metrics import score_points
from napari_histonuclei.viewer.samples import skin


@pytest.fixture
def server(slide_file, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=slide_file.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(
            samples, "SKIN_URL", f"http://127.0.0.1:{server.server_port}/{slide_file.name}"
        )
        yield server
        server.shutdown()


def test_the_skin_slide_is_downloaded_once(server, slide_file, monkeypatch):
    content = slide_file.read_bytes()
    monkeypatch.setattr(samples, "SKIN_SHA256", hashlib.sha256(content).hexdigest())
    assert samples.skin_slide().read_bytes() == content
    slide_file.unlink()
    assert samples.skin_slide().read_bytes() == content


def test_a_download_with_the_wrong_checksum_is_refused(server):
    with pytest.raises(HistonucleiError, match="could not be downloaded"):
        samples.skin_slide()


def test_without_the_download_a_slide_named_synthetic_opens_with_known_nuclei(server, slide_file):
    slide_file.unlink()
    assert skin()[0][1]["name"].startswith("Synthetic")
    path = samples.synthetic_slide()
    true = pd.read_csv(path.with_name("Synthetic H&E.true nuclei.csv")).to_numpy()
    assert score_points(detect_nuclei(path)[["x", "y"]].to_numpy(), true, mpp=0.5).f1 > 0.95
