"""Where networks run."""

from __future__ import annotations

import ctypes
import os
import platform
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

from ..core.errors import HistonucleiError


@cache
def _usual_threads() -> int:
    import torch

    return torch.get_num_threads()


@contextmanager
def one_thread() -> Iterator[None]:
    """For PyTorch within a tile's task. A core for each task is twice as quick as sharing all."""
    import torch

    usual = _usual_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(usual)


@contextmanager
def training_threads() -> Iterator[None]:
    """Make PyTorch's threads sleep between operations, so that training can share the computer.

    They usually spin for milliseconds. If one of them shares its core with another program, every
    operation then waits out a time slice, and seconds become minutes. OpenMP reads its wait policy
    only as it loads, but it also stops spinning while it has more threads than there are cores. So
    a team of that size is kept asleep until the block ends. The number of working threads stays
    the same, and so does the result of a seed.
    """
    import torch
    from threadpoolctl import ThreadpoolController

    usual = torch.get_num_threads()

    def start_idle_team() -> None:
        torch.set_num_threads((os.cpu_count() or 1) + 1)
        torch.zeros(1_000_000).add_(1)  # large enough to be shared out
        torch.set_num_threads(usual)

    # NumPy's own pool spins too, and would compete with PyTorch's.
    numpy_pool = ThreadpoolController().select(threading_layer="pthreads")
    with ThreadPoolExecutor(1) as team_owner, numpy_pool.limit(limits=1):
        team_owner.submit(start_idle_team).result()
        yield


@cache
def _may_have_gpu() -> bool:
    """Asked first, because asking PyTorch costs seconds on computers that have none."""
    if platform.system() == "Darwin":
        return platform.machine() == "arm64"
    try:
        ctypes.CDLL("nvcuda.dll" if platform.system() == "Windows" else "libcuda.so.1")
    except OSError:
        return False
    return True


def keep_out_triton() -> None:
    """Call this before importing timm or using torch.optim, since both import Triton.

    Triton has its own LLVM, and crashes the process if Mesa's graphics driver has loaded another.
    """
    if sys.platform == "linux" and hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
        sys.modules.setdefault("triton", None)  # type: ignore[arg-type]


def choose_device(name: str, *, remote: bool = False) -> str:
    """Check a device's name. ``auto`` is a GPU where there is one.

    A cluster's workers are ``remote``: they use the CPU unless told otherwise, and check a GPU's
    name themselves.
    """
    name = name.lower()
    if remote:
        return "cpu" if name == "auto" else name
    if name == "cpu" or (name == "auto" and not _may_have_gpu()):
        return "cpu"
    import torch

    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if name == "auto":
        return next((kind for kind, available in present.items() if available), "cpu")
    if not present.get(name.partition(":")[0]):
        raise HistonucleiError(f"This computer has no device '{name}'. Use cpu.")
    return name
