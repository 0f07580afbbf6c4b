"""Is applying a transform linear in time, with bounded memory? `python benchmarks/apply.py [N]`

Each count of points runs in a process of its own, so that its peak of memory is its own.
"""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch

import register

DATA = Path(__file__).parents[1] / "data"


def peak_bytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def measure(transform, count):
    """Return wall and CPU seconds, and the memory needed beyond the points given and returned."""
    points = np.random.default_rng(0).uniform(-1, 1, (count, 3))
    transform(points[:1000])
    before, wall, cpu = peak_bytes(), time.perf_counter(), time.process_time()
    moved = transform(points)
    extra = peak_bytes() - before - moved.nbytes
    return time.perf_counter() - wall, time.process_time() - cpu, extra


if __name__ == "__main__":
    most = int(float(sys.argv[1])) if sys.argv[1:] else 10_000_000
    transform = register.fit(DATA / "source.vtk", DATA / "target.vtk").transform
    print(f"{torch.get_num_threads()} threads\n    points  seconds  CPU µs a point  extra MB")
    for count in most // 10, most // 3, most:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            wall, cpu, extra = process.submit(measure, transform, count).result()
        print(f"{count:10,} {wall:8.2f} {1e6 * cpu / count:15.2f} {extra / 1e6:9.0f}")
