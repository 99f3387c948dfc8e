"""The commands make no connection, and leave no device id or telemetry behind."""

import json
import os
import subprocess
import sys

import pytest

#: Runs commands with Python's sockets blocked, and prints what was attempted as its last line.
PROGRAM = """
import json, os, sys

attempts, opt_outs = [], []

def block(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        attempts.append(f"{event} {arguments}")
        raise OSError("This test allows no connection.")
    if event == "import" and arguments[0] == "onnxruntime":
        opt_outs.append(os.environ.get("ORT_DISABLE_TELEMETRY"))

sys.addaudithook(block)
from napari_histonuclei.cli.main import app

for command in json.loads(sys.argv[1]):
    assert not app(command, standalone_mode=False), command
print(json.dumps({"attempts": attempts, "opt_outs": opt_outs}))
"""
#: Variables that would switch telemetry off for us, or move its files out of the fresh home.
HIDDEN = ("ORT_", "HF_", "XDG_", "CI", "GITHUB_", "DO_NOT_TRACK", "DISABLE_TELEMETRY")


@pytest.mark.slow
def test_the_commands_connect_to_nothing_and_leave_no_device_id(
    slide_file, cases, backbone, tmp_path
):
    home, out, model = tmp_path / "home", tmp_path / "out", tmp_path / "m.safetensors"
    home.mkdir()
    environment = {k: v for k, v in os.environ.items() if not k.startswith(HIDDEN)}
    for name in ("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"):
        environment[name] = str(home)
    commands = [
        ["models"],
        ["info", slide_file],
        *([name, slide_file, "-o", out] for name in ("stains", "detect", "patches")),
        ["train", "subtype", cases, "-o", model, "--backbone", backbone, "--folds", "2"],
        ["subtype", slide_file, "-o", out, "--model", model],
    ]
    arguments = [sys.executable, "-c", PROGRAM, json.dumps(commands, default=str)]
    run = subprocess.run(arguments, env=environment, capture_output=True)
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout.splitlines()[-1]) == {"attempts": [], "opt_outs": ["1"]}
    # A library's own native code is not bound by the hook, but it queues what it sends in files.
    left = [path for path in home.rglob("*") if path.is_file()]
    assert [path for path in left if "font" not in str(path.relative_to(home))] == []
