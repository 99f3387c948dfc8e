"""Make the checkout's .venv, for the scripts beside this file. It needs only Python 3.8."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
#: What Qt and napari's drawing need on Debian and Ubuntu.
QT_PACKAGES = (
    "fonts-dejavu-core",
    "libdbus-1-3",
    "libegl1",
    "libfontconfig1",
    "libgl1",
    "libgl1-mesa-dri",
    "libglib2.0-0",
    "libglx-mesa0",
    "libopengl0",
    "libx11-xcb1",
    "libxcb-cursor0",
    "libxcb-icccm4",
    "libxcb-image0",
    "libxcb-keysyms1",
    "libxcb-randr0",
    "libxcb-render-util0",
    "libxcb-shape0",
    "libxkbcommon-x11-0",
)
REQUIRE_PYTHON = """
import sys
sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Name one in PYTHON.")
"""


def program(name, venv=VENV):
    """Return the path of a program in a virtual environment."""
    return venv / "Scripts" / f"{name}.exe" if sys.platform == "win32" else venv / "bin" / name


def run(*command, **options):
    """Run a command, and end this script with its status if it fails."""
    try:
        process = subprocess.run(list(map(str, command)), **options)
    except OSError as error:
        sys.exit(f"Cannot run {command[0]}: {error.strerror}.")
    except KeyboardInterrupt:
        sys.exit(130)
    if process.returncode:
        sys.exit(process.returncode)
    return process.stdout


def set_up(extras, system_packages=()):
    """Install the plugin with ``extras`` into .venv, and on Debian the libraries that it needs."""
    if shutil.which("dpkg-query"):
        missing = [name for name in (*QT_PACKAGES, *system_packages) if not _is_installed(name)]
        if missing:
            _install_system_packages(missing)

    requirements = (ROOT / "pyproject.toml").read_bytes()
    stamp = VENV / f"installed-{extras}"
    if stamp.exists() and stamp.read_bytes() == requirements:
        return
    if not program("pip").exists():
        python = os.environ.get("PYTHON") or sys.executable
        run(python, "-c", REQUIRE_PYTHON)
        run(python, "-m", "venv", VENV)
    print("Installing into .venv. The first time takes a few minutes.", flush=True)
    run(program("python"), "-m", "pip", "install", "--quiet", "-e", f".[{extras}]", cwd=ROOT)
    stamp.write_bytes(requirements)


def _is_installed(package):
    # Newer releases add t64 to some names.
    query = ["dpkg-query", "-W", "-f=${db:Status-Status}\n", package, f"{package}t64"]
    return "installed" in subprocess.run(query, capture_output=True, text=True).stdout.split()


def _install_system_packages(packages):
    as_root = [] if os.geteuid() == 0 else ["sudo", "-n"]
    if as_root and not _may_use_sudo():
        sys.exit(
            "Some system libraries are missing. Run this, then try again:\n"
            f"  sudo apt-get update && sudo apt-get install {' '.join(packages)}"
        )
    apt_get = [*as_root, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    run(*apt_get, "update")
    run(*apt_get, "install", "-y", *packages)


def _may_use_sudo():
    """Whether sudo works without asking for a password."""
    if not shutil.which("sudo"):
        return False
    return subprocess.run(["sudo", "-n", "true"], capture_output=True).returncode == 0
