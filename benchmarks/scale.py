"""Time a fit of a million points beside one of 100,000: python benchmarks/scale.py

Each is the whole command in a process of its own, on the sample pair, subdivided or sampled.
"""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import trimesh

import register

DATA = Path(__file__).parents[1] / "data"


def dense(name, kind, count):
    shape = register.read(DATA / name)
    mesh = trimesh.Trimesh(shape.points, shape.triangles, process=False)
    if kind == "cloud":
        return register.Shape(trimesh.sample.sample_surface(mesh, count, seed=0)[0])
    while (missing := count - len(mesh.vertices)) > count / 50:
        mesh = mesh.subdivide(None if 3 * len(mesh.vertices) < missing else range(missing * 2 // 3))
    return register.Shape(mesh.vertices, mesh.faces)


def measure(kind, count, folder):
    """Return the seconds of the fit and of the command, and the command's peak memory in GB."""
    paths = [folder / name for name in ("source.vtk", "target.vtk")]
    for path in paths:
        register.write(dense(path.name, kind, count), path)
    command = ["register", *paths, "-o", folder / "out", "--force"]
    for _ in range(2):  # the first may compile
        started = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        wall = time.perf_counter() - started
        assert status == 0
    report = json.loads((folder / "out" / "report.json").read_text())
    return report["seconds"]["fit"], wall, usage.ru_maxrss / 1e6


with tempfile.TemporaryDirectory() as scratch:
    for kind in "mesh", "cloud":
        small, large = (measure(kind, count, Path(scratch)) for count in (10**5, 10**6))
        for name, k in ("fit", 0), ("command", 1):
            ratio = large[k] / small[k]
            print(f"{kind:6}{name:8}{small[k]:6.1f} s {large[k]:6.1f} s {ratio:5.1f} times")
        print(f"{kind:6}memory  {small[2]:5.1f} GB {large[2]:5.1f} GB")
