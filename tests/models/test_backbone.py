"""Finding and downloading a pretrained backbone."""

import errno
import hashlib
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from napari_histonuclei import HistonucleiError, load_model, predict_subtype
from napari_histonuclei.models.subtype.backbone_files import find_backbone
from napari_histonuclei.models.subtype.method import MethodOptions, new_method
from napari_histonuclei.models.subtype.transfer import DEFAULT_BACKBONE


def test_a_changed_or_missing_backbone_is_named(subtype_model, backbone, tmp_path, two_tissues):
    model, copy = load_model(subtype_model), tmp_path / backbone.name
    settings = model.card.settings
    moved = model.with_card(
        settings=settings | {"options": settings["options"] | {"backbone": str(copy)}}
    )
    with pytest.raises(HistonucleiError, match="does not exist"):
        predict_subtype(two_tissues, moved, mpp=0.5)
    copy = tmp_path / "cache/backbones" / backbone.name
    copy.parent.mkdir(parents=True)
    shutil.copy(backbone, copy)
    assert predict_subtype(two_tissues, moved.with_card(), mpp=0.5).tiles[0] > 10
    with copy.open("r+b") as file:
        file.seek(-4, 2)
        file.write(b"abcd")
    with pytest.raises(HistonucleiError, match="has changed"):
        predict_subtype(two_tissues, moved, mpp=0.5)


@pytest.fixture
def hub(backbone, monkeypatch, tmp_path):
    """A hub on this computer, with an empty cache. Its ``commits`` end with the main branch."""
    from huggingface_hub import constants

    config = b'{"architecture": "test_resnet"}'
    state = SimpleNamespace(commits={"a" * 40: backbone.read_bytes()}, requests=[])
    state.status, state.gated = 200, False

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            state.requests.append((self.path, self.headers))
            *_, revision, file = self.path.split("/")
            commit = list(state.commits)[-1] if revision == "main" else revision
            body = config if file == "config.json" else state.commits.get(commit, b"")
            status, code = state.status, None
            if state.gated and "authorization" not in self.headers:
                status, code = 401, "GatedRepo"
            elif commit not in state.commits:
                status, code = 404, "RevisionNotFound"
            self.send_response(status)
            if code:
                self.send_header("X-Error-Code", code)
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        # The environment can set a longer one than a socket on Windows takes.
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
        monkeypatch.setenv("HF_TOKEN", "hf_made_up")
        yield state
        server.shutdown()


def test_a_backbone_downloads_once_with_progress(hub, backbone):
    progress = []
    files = find_backbone("hf-hub:lab/net", lambda *amounts: progress.append(amounts))
    assert files.weights.read_bytes() == backbone.read_bytes()
    assert progress[-1] == (backbone.stat().st_size,) * 2
    hub.requests.clear()
    assert find_backbone("lab/net") == files
    assert not hub.requests
    with pytest.raises(HistonucleiError, match="no pretrained backbone"):
        find_backbone("resnet18.no_such_tag")


def test_a_model_keeps_its_backbone_when_the_hub_moves_on(hub, tmp_path):
    trained = new_method("transfer", MethodOptions(backbone="lab/net"), "cpu")
    trained.load()
    shutil.rmtree(tmp_path / "hub")
    hub.commits["b" * 40] = b"other weights"
    elsewhere = new_method("transfer", trained.options, "cpu")
    elsewhere.load()
    assert elsewhere.options == trained.options


def test_the_default_backbone_is_asked_for_by_its_commit(hub):
    with pytest.raises(HistonucleiError, match="no longer has the version"):
        find_backbone(DEFAULT_BACKBONE)
    assert re.search("/resolve/[0-9a-f]{40}/", hub.requests[0][0])


def test_the_hub_gets_no_telemetry_and_a_token_only_if_it_demands_one(hub):
    find_backbone("lab/open")
    for path, headers in hub.requests:
        assert "/resolve/" in path
        assert "authorization" not in headers
        assert "torch" not in headers["user-agent"]
    hub.gated = True
    assert find_backbone("lab/gated").architecture == "test_resnet"


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (ConnectionError("no route"), r"no route.*connect to the internet"),
        (ConnectionError("[SSL: CERTIFICATE_VERIFY_FAILED]"), "certificate is not trusted"),
        (OSError(errno.ENOSPC, "No space left on device"), "No space left"),
    ],
)
def test_a_failed_download_names_its_cause(hub, monkeypatch, failure, cause):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", Mock(side_effect=failure))
    with pytest.raises(HistonucleiError, match=f"could not be downloaded.*{cause}"):
        find_backbone("lab/net")


def test_a_refusal_and_offline_mode_are_told_apart(hub, monkeypatch):
    hub.status = 403
    with pytest.raises(HistonucleiError, match="HTTP 403"):
        find_backbone("lab/net")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(HistonucleiError, match="HF_HUB_OFFLINE"):
        find_backbone("lab/net")
