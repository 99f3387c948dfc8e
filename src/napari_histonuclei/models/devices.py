"""Where networks run."""

from __future__ import annotations

import ctypes
import sys
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import ParamSpec, TypeVar

from ..core.errors import HistonucleiError
from .cpu_threads import training_threads as training_threads

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_DRIVER_NAME = "histonuclei-device"
#: Its thread starts when it is first needed.
_DRIVER = ThreadPoolExecutor(1, thread_name_prefix=_DRIVER_NAME)


def on_device(device: str, function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Wrap a function that uses a GPU, so that one thread makes all such calls, in turn.

    PyTorch aborts the process when several threads use Apple's MPS at once. For the CPU, the
    function is returned as it is.
    """
    if device == "cpu":
        return function

    def in_turn(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        if threading.current_thread().name.startswith(_DRIVER_NAME):
            return function(*arguments, **options)
        return _DRIVER.submit(function, *arguments, **options).result()

    return in_turn


def keep_out_triton() -> None:
    """Call this before importing timm or using torch.optim, since both import Triton.

    Triton has its own LLVM, and crashes the process if Mesa's graphics driver has loaded another.
    Only then is its import blocked, and for the whole process: anyone's import would crash it.
    """
    if sys.platform == "linux" and hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
        sys.modules.setdefault("triton", None)  # type: ignore[arg-type]


@cache
def _has_cuda_driver() -> bool:
    """Asked first, because asking PyTorch costs seconds on computers that have none."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def _is_present(device: str) -> bool:
    import torch

    backends = {"cuda": torch.cuda, "mps": torch.backends.mps}
    backend = backends.get(device.partition(":")[0])
    return backend is not None and bool(backend.is_available())


def _run_trial(device: str) -> None:
    import torch

    ones = torch.ones(1, 1, 3, 3, device=device)
    torch.nn.functional.conv2d(ones, ones).relu().item()


@cache
def _trial_failure(device: str) -> str | None:
    """Say why a small convolution fails, as on a card older than PyTorch's build supports."""
    try:
        with warnings.catch_warnings(action="ignore"):
            on_device(device, _run_trial)(device)
    except (RuntimeError, AssertionError) as error:  # the latter from a build without CUDA
        return str(error).partition("\n")[0] or type(error).__name__
    return None


def choose_device(name: str, *, remote: bool = False) -> str:
    """Check a device's name. ``auto`` is CUDA if a trial runs on it, and otherwise the CPU.

    Apple's MPS is used only by name, since it is not known to beat the CPU's 8-bit path. A
    cluster's workers are ``remote``: they use the CPU unless told otherwise, and check a GPU's name
    themselves.
    """
    name = name.lower()
    if name == "cpu":
        return name
    if remote:
        return "cpu" if name == "auto" else name
    if name == "auto":
        works = _has_cuda_driver() and _is_present("cuda") and not _trial_failure("cuda")
        return "cuda" if works else "cpu"
    if not _is_present(name):
        raise HistonucleiError(f"This computer has no device '{name}'. Use cpu.")
    if failure := _trial_failure(name):
        raise HistonucleiError(f"PyTorch cannot run on '{name}' ({failure}). Use cpu.")
    return name
