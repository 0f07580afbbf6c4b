"""Where to look from, and how much to take in. All views are orthographic."""

from typing import NamedTuple

import numpy as np

from register.view.scene import Scene

OBLIQUE = (-18, -14)  # degrees off the broadest view, which gives a sense of depth
OPEN = 0.2  # a surface is a sheet if its normals add up to this share of its area
MARGIN = 1.08


class Camera(NamedTuple):
    axes: np.ndarray  # (3, 3) rows: right, up and towards the viewer
    centre: np.ndarray  # (3,)
    extent: np.ndarray  # (3,) half of what must be in view, along each axis

    @classmethod
    def of(cls, scene: Scene) -> "Camera":
        """Take in the layers that are shown at first, wherever any one slider puts them."""
        first = scene.layers[0]
        axes = best_axes(first.points, first.cells) if scene.axes is None else scene.axes
        corners = []
        for layer in (layer for layer in scene.layers if layer.shown):
            ends = [m.offsets[k] for m in layer.motions.values() for k in (0, -1)]
            for offsets in (0, *ends):
                seen = axes[:, : first.points.shape[1]] @ (layer.points + offsets).T
                corners += [seen.min(axis=1), seen.max(axis=1)]
        low, high = np.min(corners, axis=0), np.max(corners, axis=0)
        extent = np.maximum(high - low, 0.05 * (high - low).max()) * MARGIN / 2
        return cls(axes, (low + high) / 2 @ axes, extent)

    def seen(self, vectors: np.ndarray) -> np.ndarray:
        """Return (…, D) vectors along the camera's axes, (…, 3)."""
        return vectors @ self.axes[:, : vectors.shape[-1]].T

    def placed(self, points: np.ndarray) -> np.ndarray:
        """Return points as the camera sees them, about its centre, where float32 will do."""
        return self.seen(points) - self.seen(self.centre)


def best_axes(points: np.ndarray, cells: np.ndarray, *, z_up: bool = False) -> np.ndarray:
    """Face a shape's broadest side, and keep its y axis upright, or else its z axis."""
    if points.shape[1] == 2:
        return np.eye(3)
    centred = points - points.mean(axis=0)
    towards = np.linalg.eigh(centred.T @ centred)[1][:, 0]
    towards *= np.sign(towards[np.abs(towards).argmax()])
    if cells.shape[1] == 3:
        a, b, c = centred[cells[:: 1 + len(cells) // 5000].T]
        normals = np.cross(b - a, c - a)
        total = normals.sum(axis=0)
        if np.linalg.norm(total) > OPEN * np.linalg.norm(normals, axis=1).sum():
            towards = total / np.linalg.norm(total) * np.copysign(1, (normals * a).sum())  # convex
    first, second = np.eye(3)[[2, 1] if z_up else [1, 2]]
    right = np.cross(first if abs(first @ towards) < 0.7 else second, towards)
    right /= np.linalg.norm(right)
    return turned(np.array([right, np.cross(towards, right), towards]), OBLIQUE)


def turned(axes: np.ndarray, degrees: tuple[float, float]) -> np.ndarray:
    """Return the axes that swing a shape's near side to the right, and then up."""
    axes = axes.copy()
    for row, angle in enumerate(np.radians(degrees)):
        cos, sin = np.cos(angle), np.sin(angle)
        axes[[row, 2]] = np.array([[cos, sin], [-sin, cos]]) @ axes[[row, 2]]
    return axes
