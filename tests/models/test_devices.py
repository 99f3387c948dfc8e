"""Choosing a device, and sharing it and the CPU."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_info

from napari_histonuclei import HistonucleiError, classify_patches, detect_nuclei, open_slide
from napari_histonuclei.models import cpu_threads, devices
from napari_histonuclei.models.subtype.cdbn_layers import average_to


@pytest.fixture
def pretend(monkeypatch):
    def computer_with(device, failure=None):
        monkeypatch.setattr(devices, "_has_cuda_driver", lambda: device == "cuda")
        monkeypatch.setattr(devices, "_is_present", lambda name: name == device)
        monkeypatch.setattr(devices, "_run_trial", Mock(side_effect=failure))
        devices._trial_failure.cache_clear()

    yield computer_with
    devices._trial_failure.cache_clear()


def test_auto_takes_cuda_only_if_a_trial_runs_and_never_mps(pretend):
    pretend("cuda")
    assert devices.choose_device("auto") == "cuda"
    pretend("mps")
    assert (devices.choose_device("auto"), devices.choose_device("MPS")) == ("cpu", "mps")
    pretend("cuda", RuntimeError("CUDA error: no kernel image is available"))
    assert devices.choose_device("auto") == "cpu"
    with pytest.raises(HistonucleiError, match="no kernel image"):
        devices.choose_device("cuda")


@pytest.mark.parametrize("analyse", [detect_nuclei, classify_patches])
def test_one_thread_drives_a_device_however_many_read_tiles(analyse, rgb, pretend, monkeypatch):
    pretend("mps")
    for module in ("detection.network", "conv_stack"):
        monkeypatch.setattr(f"napari_histonuclei.models.{module}.choose_device", lambda _: "cpu")
    drivers, convolve = set(), torch.nn.functional.conv2d

    def noting_the_thread(*arguments, **options):
        drivers.add(threading.get_ident())
        return convolve(*arguments, **options)

    monkeypatch.setattr(torch.nn.functional, "conv2d", noting_the_thread)
    analyse(open_slide(rgb[200:500, 200:600], mpp=0.5), device="mps", workers=4, tile_size=96)
    assert len(drivers) == 1


def test_averaging_by_matrix_products_equals_adaptive_pooling():
    maps = torch.rand(2, 3, 70, 70, generator=torch.Generator().manual_seed(0))
    expected = torch.nn.functional.adaptive_avg_pool2d(maps, 30)
    assert np.allclose(average_to(maps, 30), expected, atol=1e-6)


def count_in_a_new_thread():
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(torch.get_num_threads).result()


@pytest.fixture
def host_with_three_threads():
    earlier = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(earlier)


@pytest.mark.parametrize(("cores", "expected"), [(1, 1), (2, 1), (4, 2), (64, 3)])
def test_training_leaves_cores_free_and_the_hosts_counts_alone(
    host_with_three_threads, monkeypatch, cores, expected
):
    monkeypatch.setattr(cpu_threads, "usable_cores", lambda: cores)
    pools = threadpool_info()
    with cpu_threads.training_threads():
        assert (torch.get_num_threads(), count_in_a_new_thread()) == (expected, 3)
    assert (torch.get_num_threads(), count_in_a_new_thread()) == (3, 3)
    assert threadpool_info() == pools
