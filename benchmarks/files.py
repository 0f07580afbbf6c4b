"""CPU seconds to write and read a million vertices: python benchmarks/files.py [EXTENSIONS]"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyvista as pv

from register.io import read, write
from register.shapes.shape import Shape

SIDE = 1000
MESHES = [".vtk", ".vtp", ".vtu", ".ply", ".obj", ".stl", ".off", ".gii", ".surf"]
OTHERS = [".trk", ".tck", ".csv", ".xyz", ".npy"]


def seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def shapes():
    """A rough sheet of two million triangles, and the same points as 10,000 streamlines."""
    index = np.arange(SIDE**2).reshape(SIDE, SIDE)
    a, b, c, d = (index[i : SIDE - 1 + i, j : SIDE - 1 + j].ravel() for i, j in np.ndindex(2, 2))
    points = np.column_stack([*np.divmod(index.ravel(), SIDE), np.zeros(SIDE**2)])
    points += np.random.default_rng(0).normal(0, 0.1, points.shape)
    starts = index.reshape(-1, 100)[:, :-1].ravel()
    return (
        Shape(points, np.vstack([np.column_stack([a, c, b]), np.column_stack([b, c, d])])),
        Shape(points, segments=np.column_stack([starts, starts + 1])),
    )


def main():
    surface, curves = shapes()
    print("| format | write | read | PyVista's read |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for extension in sys.argv[1:] or MESHES + OTHERS:
            path = Path(folder, f"shape{extension}")
            writing = seconds(write, surface if extension in MESHES else curves, path)
            reading = seconds(read, path)
            peer = f"{seconds(pv.read, path):.2f}" if extension in MESHES[:6] else ""
            print(f"| `{extension}` | {writing:.2f} | {reading:.2f} | {peer} |", flush=True)
            path.unlink()


if __name__ == "__main__":
    main()
