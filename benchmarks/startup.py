"""Time whole commands beside the import of torch: python benchmarks/startup.py"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import best_seconds

DATA = Path(__file__).parents[1] / "data"
run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)

with tempfile.TemporaryDirectory() as scratch:
    fit = ["register", DATA / "source.vtk", DATA / "target.vtk", "-o", f"{scratch}/out", "--force"]
    commands = {
        "import torch": [sys.executable, "-c", "import torch"],
        "register --help": ["register", "--help"],
        "a fit without pictures": [*fit, "--no-pictures"],
        "a fit with its page": fit,
    }
    seconds = best_seconds(*(partial(run, command) for command in commands.values()), rounds=5)
    empty_cache = os.environ | {"NUMBA_CACHE_DIR": f"{scratch}/cache"}
    seconds += best_seconds(partial(run, fit, env=empty_cache), rounds=1, warm=False)
for name, taken in zip([*commands, "the first fit, which compiles"], seconds, strict=True):
    print(f"{name:32}{taken:6.2f} s {taken / seconds[0]:5.1f} times the import")
