"""The size of `report.html`, and the time to draw and write it against that of the fit.

python benchmarks/report.py ../shared/data/large/A_J.ply ../shared/data/large/C57BL6_J.ply
"""

import sys
import tempfile
import time
from pathlib import Path

import register

source, target = map(register.read, sys.argv[1:3])
with tempfile.TemporaryDirectory() as folder:
    for run in ("first, with imports", "second", "third"):
        result, page = register.fit(source, target), Path(folder, "report.html")
        started = time.perf_counter()
        result.plot(page, force=True)
        seconds, fit = time.perf_counter() - started, result.report["seconds"]["fit"]
        print(
            f"{run}: fit {fit:.2f} s, report {seconds:.2f} s, ratio {seconds / fit:.2f}, "
            f"{page.stat().st_size / 1e6:.2f} MB"
        )
