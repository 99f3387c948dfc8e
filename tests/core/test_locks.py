"""The lock between processes, with the system's locks and on a mount that has none."""

import errno
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from napari_histonuclei.core import locks
from napari_histonuclei.core.errors import HistonucleiError
from napari_histonuclei.core.locks import ProcessLock

#: Holds the lock until its input ends, and then dies without giving it back.
HOLDER = """
import os, sys
from pathlib import Path
from napari_histonuclei.core import locks

def refuse(descriptor):
    raise OSError(int(sys.argv[2]), "no locks")

if int(sys.argv[2]):
    locks._lock = refuse
lock = locks.ProcessLock(Path(sys.argv[1]))
print(lock.try_acquire(), flush=True)
sys.stdin.read()
os._exit(0)
"""


@pytest.fixture(params=[0, errno.ENOLCK, errno.ENOSYS], ids=["locks", "ENOLCK", "ENOSYS"])
def refusal(request, monkeypatch):
    """The error with which the mount answers a request for a lock, or 0 if it has locks."""

    def refuse(descriptor):
        raise OSError(request.param, "no locks")

    if request.param:
        monkeypatch.setattr(locks, "_lock", refuse)
    return request.param


def test_a_lock_has_one_holder_and_any_thread_may_release_it(tmp_path, refusal):
    first, second = ProcessLock(tmp_path / "a.lock"), ProcessLock(tmp_path / "a.lock")
    assert first.try_acquire()
    assert not second.try_acquire()
    second.release()
    assert not second.try_acquire()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(first.release).result()
    assert second.try_acquire()
    assert (first.held, second.held) == (False, True)


def test_a_lock_ends_with_its_process(tmp_path, refusal):
    lock = ProcessLock(tmp_path / "a.lock")
    arguments = [sys.executable, "-c", HOLDER, lock.path, str(refusal)]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline().strip() == b"True"
        assert not lock.try_acquire()
    del holder  # on Windows, a process can be found for as long as there is a handle to it
    assert lock.try_acquire()


def test_those_who_wait_take_turns(tmp_path, refusal):
    count = tmp_path / "count"
    count.write_text("0")

    def add_one(_):
        with ProcessLock(tmp_path / "a.lock"):
            before = int(count.read_text())
            time.sleep(0.002)
            count.write_text(str(before + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(12)))
    assert count.read_text() == "12"


def test_waiting_ends_with_a_message(tmp_path, refusal, monkeypatch):
    monkeypatch.setattr(locks, "_PATIENCE_SECONDS", 0)
    lock, advice = ProcessLock(tmp_path / "a.lock"), "delete" if refusal else "Another program"
    with ProcessLock(lock.path), pytest.raises(HistonucleiError, match=advice), lock:
        pass


def test_another_users_lock_file_can_be_locked(tmp_path, monkeypatch):
    path, real_open = tmp_path / "a.lock", os.open
    owner = ProcessLock(path)
    assert owner.try_acquire()
    assert path.stat().st_mode & 0o666 == 0o666

    def open_as_another_user(file, flags, *mode):
        if flags == os.O_RDWR:
            raise PermissionError(errno.EACCES, "Permission denied")
        return real_open(file, flags, *mode)

    monkeypatch.setattr(os, "open", open_as_another_user)
    assert not ProcessLock(path).try_acquire()
    owner.release()
    assert ProcessLock(path).try_acquire()


def test_a_lock_that_cannot_be_made_names_the_cause(tmp_path):
    with pytest.raises(HistonucleiError, match="Cannot lock"):
        ProcessLock(tmp_path / "missing/a.lock").try_acquire()
