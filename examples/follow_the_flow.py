"""Fit the starfish, check the fit against known points, and write frames for ParaView."""

from pathlib import Path

import numpy as np

import register

DATA = Path(__file__).parents[1] / "data"

source = register.read(DATA / "source.vtk")
result = register.fit(source, DATA / "target.vtk")

marks, truth = (register.read(DATA / f"{side}_marks.csv").points for side in ("source", "target"))
for label, points in ("before", marks), ("after", result.transform(marks)):
    print(f"Known points are {np.linalg.norm(points - truth, axis=1).mean():.3f} off {label}")

for frame, time in enumerate(np.linspace(0, 1, 11)):
    register.write(result.transform(source, time), f"starfish_{frame:02}.vtk")
