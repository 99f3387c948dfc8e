"""Time the histonuclei command from start to exit."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

COMMAND = Path(sys.executable).with_name("histonuclei")


class Run(NamedTuple):
    seconds: float
    #: Until its first line of output.
    first_seconds: float
    peak_gb: float


def command(*arguments):
    start = time.perf_counter()
    child = subprocess.Popen([COMMAND, *map(str, arguments)], stdout=subprocess.PIPE)
    child.stdout.readline()
    first = time.perf_counter() - start
    child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, arguments
    return Run(time.perf_counter() - start, first, usage.ru_maxrss / 1e6)
