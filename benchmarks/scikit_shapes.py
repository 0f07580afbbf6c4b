"""Time a default fit beside scikit-shapes: python benchmarks/scikit_shapes.py [SOURCE TARGET]

The peer shoots a Gaussian kernel against its Sinkhorn loss for 25 L-BFGS steps, on centred meshes
of unit size cut down to 2,000 faces. We fit the whole meshes. The distance left is measured both
ways between the meshes that each was given, in percent of the target's size.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pyvista as pv
import torch

import register

os.environ["JAXTYPING_DISABLE"] = "1"  # its checks refuse what its own integrator passes
import skshapes as sks

DATA = Path(__file__).parents[1] / "data"
FACES = 2000


def distance_left(first, second):
    gaps = [
        a.points - b.find_closest_cell(a.points, return_closest_point=True)[1]
        for a, b in ((first, second), (second, first))
    ]
    return 100 * np.mean([np.linalg.norm(gap, axis=1).mean() for gap in gaps])


def peer(source, target):
    source, target = (mesh.decimate(max(0, 1 - FACES / mesh.n_cells)) for mesh in (source, target))
    registration = sks.Registration(
        model=sks.ExtrinsicDeformation(n_steps=5, kernel="gaussian", scale=0.1),
        loss=sks.OptimalTransportLoss(blur=0.01),
        optimizer=sks.LBFGS(max_iter=25),
        n_iter=1,
        regularization_weight=1e-4,
        gpu=False,
    )
    moved = registration.fit_transform(source=sks.PolyData(source), target=sks.PolyData(target))
    return moved.to_pyvista(), target


def ours(source, target):
    return register.fit(source, target).deformed, target


meshes = [pv.read(path) for path in sys.argv[1:] or (DATA / "source.vtk", DATA / "target.vtk")]
size = 4 * float(np.sqrt(meshes[1].points.var(axis=0).sum()))
for mesh in meshes:
    mesh.points = ((mesh.points - mesh.points.mean(axis=0)) / size).astype(np.float32)
ours(*meshes)
print(f"{torch.get_num_threads()} threads")
for name, run in ("register", ours), ("scikit-shapes", peer):
    started = time.perf_counter()
    pair = run(*meshes)
    print(
        f"{name:14}{time.perf_counter() - started:7.2f} s, distance left {distance_left(*pair):.3f}"
    )
