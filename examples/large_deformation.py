"""Register an outline onto a bent copy, with MMD and with Sinkhorn, and see where points end."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection

import register

SOURCE = register.read(Path(__file__).parents[1] / "data" / "curve_source.vtk")
TRUTH = SOURCE.points.copy()  # where each vertex belongs, which the fits are not told
TRUTH[:, 1] += 0.42 * np.sin(3 * (TRUTH[:, 0] - TRUTH[:, 0].mean()))
TARGET = SOURCE.with_points(TRUTH)


def measure(quality="standard"):
    """Return the source before and after each fit, with its errors in percent of the size."""
    shapes = {"Before": SOURCE}
    for name in "MMD", "Sinkhorn":
        result = register.fit(SOURCE, TARGET, loss=name.lower(), quality=quality)
        shapes[name] = result.deformed
    percent = 100 / result.report["size"]
    gaps = {name: np.linalg.norm(shape.points - TRUTH, axis=1) for name, shape in shapes.items()}
    return shapes, {name: percent * gap for name, gap in gaps.items()}


def lines(shape, **style):
    return LineCollection(shape.points[shape.segments, :2], capstyle="round", **style)


def draw(shapes, errors):
    figure = plt.figure(figsize=(9, 2.8), layout="constrained")
    axes = figure.subplots(1, 3, sharex=True, sharey=True)
    for panel, (name, shape) in zip(axes, shapes.items(), strict=True):
        colours = errors[name][shape.segments].mean(1)
        moved = lines(shape, array=colours, clim=(0, 3), cmap="turbo", lw=2)
        panel.add_collection(lines(TARGET, color="0.85", lw=5))
        panel.add_collection(moved)
        panel.set(title=f"{name}: {errors[name].mean():.2f}% off", aspect="equal")
        panel.autoscale()
        panel.axis("off")
    figure.colorbar(moved, ax=axes, extend="max", label="Error, in % of the size")
    return figure


if __name__ == "__main__":
    draw(*measure()).savefig("large_deformation.png")
