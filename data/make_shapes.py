"""Write the sample shapes: a starfish (surface), a gecko (2-D curve) and a tree (point cloud).

Each target is a second, independent sampling of its source, moved by a warp. Every warp is a
composition of invertible bends and twists, so the true places of the marks are known.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyvista as pv
from scipy.spatial.transform import Rotation
from scipy.special import logsumexp

from register.io import write
from register.shapes.adapters import as_shape
from register.shapes.shape import Shape

FOLDER = Path(__file__).parent
MARKS = 30

Limb = np.ndarray  # two rows, its ends, each a position followed by a radius


def limbs(*joints: tuple[float, ...]) -> list[Limb]:
    return [np.array(ends) for ends in pairwise(joints)]


def starfish() -> list[Limb]:
    """Five arms, unequal so that only one way of matching them is right."""
    angles = np.radians([90, 158, 232, 309, 20])
    lengths = [1.05, 0.9, 1.0, 0.85, 0.95]
    return [
        np.array([(0, 0, 0, 0.19), (length * np.cos(angle), length * np.sin(angle), 0, 0.065)])
        for angle, length in zip(angles, lengths, strict=True)
    ]


def gecko() -> list[Limb]:
    body = limbs((1.0, 0, 0.04), (0.84, 0, 0.1), (0.66, 0, 0.06), (0.25, 0, 0.13), (-0.2, 0, 0.07))
    body += limbs((-0.2, 0, 0.07), (-1.1, 0, 0.012))
    for side in (1, -1):
        for hip, knee, foot in ((0.5, 0.44, 0.62), (-0.08, 0.04, -0.16)):
            body += limbs((hip, 0, 0.05), (knee, 0.27 * side, 0.035), (foot, 0.42 * side, 0.03))
    return body


def tree(start: np.ndarray, step: np.ndarray, radius: float, turn: float = 0) -> Iterator[Limb]:
    """Yield a branch and all that grows from it, each fork turned by the golden angle."""
    yield np.array([(*start, radius), (*(start + step), 0.65 * radius)])
    if radius < 0.015:
        return
    across = np.cross(step, [np.cos(turn), np.sin(turn), 0.3])
    across /= np.linalg.norm(across)
    for angle, shrink in ((0.45, 0.8), (-0.7, 0.68)):
        bent = Rotation.from_rotvec(angle * across).apply(step)
        yield from tree(start + step, shrink * bent, 0.65 * radius, turn + 2.4 + angle)


def curl_arms(points: np.ndarray) -> np.ndarray:
    x, y, z = points.T
    swirled = (x + 1j * y) * np.exp(0.3j * (x**2 + y**2))
    x, y = swirled.real, swirled.imag
    return np.column_stack([x, y, z + 0.3 * (y**2 - x**2) + 0.12 * x**3])


def wriggle(points: np.ndarray) -> np.ndarray:
    x, y = points.T
    x = x - 0.35 * y * np.cos(3.2 * x - 0.3) / (1 + y**2)  # monotone in x, as 0.35 × 3.2 / 2 < 1
    return np.column_stack([x, y + 0.17 * np.sin(3.2 * x - 0.3)])


def sway(points: np.ndarray) -> np.ndarray:
    x, y, z = points.T
    twisted = (x + 1j * y) * np.exp(0.2j * z)
    x, y = twisted.real + 0.11 * z**2, twisted.imag
    return np.column_stack([x, y, z - 0.2 * x**2])


def skin_distance(points: np.ndarray, body: list[Limb], blend: float) -> np.ndarray:
    """Return roughly the signed distance to the limbs, with their joins rounded over `blend`."""
    distances = []
    for start, end in body:
        axis = (end - start)[:-1]
        along = np.clip((points - start[:-1]) @ axis / (axis @ axis), 0, 1)
        nearest = start + along[:, None] * (end - start)
        distances.append(np.linalg.norm(points - nearest[:, :-1], axis=1) - nearest[:, -1])
    return -blend * logsumexp(-np.array(distances) / blend, axis=0)


def skin(body: list[Limb], blend: float, spacing: float, tilt: float) -> Shape:
    """Mesh the skin on a lattice; another spacing and tilt give unrelated vertices."""
    dimension = body[0].shape[1] - 1
    ticks = np.arange(-1.3, 1.3, spacing)
    lattice = pv.StructuredGrid(*np.meshgrid(ticks, ticks, ticks if dimension == 3 else [0.0]))
    lattice = lattice.rotate_vector((1, 2, 3) if dimension == 3 else (0, 0, 1), tilt)
    lattice["distance"] = skin_distance(lattice.points[:, :dimension], body, blend)
    mesh = as_shape(lattice.contour([0.0]).clean())
    points = mesh.points[:, :dimension]
    pairs = np.column_stack([mesh.cells.ravel(), np.roll(mesh.cells, 1, axis=1).ravel()])
    for _ in range(8):  # even out the slivers of marching cubes, then step back onto the skin
        sums = np.zeros_like(points)
        np.add.at(sums, pairs[:, 0], points[pairs[:, 1]])
        points = onto_skin(sums / np.bincount(pairs[:, 0])[:, None], body, blend)
    return Shape(points, mesh.triangles, mesh.segments)


def onto_skin(points: np.ndarray, body: list[Limb], blend: float) -> np.ndarray:
    for _ in range(3):  # Newton's method
        distance = skin_distance(points, body, blend)
        steps = 1e-6 * np.eye(points.shape[1])
        slope = np.array([skin_distance(points + s, body, blend) - distance for s in steps]) / 1e-6
        points = points - (distance * slope / (slope**2).sum(axis=0)).T
    return points


def bark(body: list[Limb], count: int, seed: int) -> Shape:
    """Scatter points over the limbs, evenly along their length."""
    random = np.random.default_rng(seed)
    starts, ends = np.swapaxes(body, 0, 1)
    lengths = np.linalg.norm((ends - starts)[:, :3], axis=1)
    limb = random.choice(len(body), count, p=lengths / lengths.sum())
    axes = (ends - starts)[limb]
    centres = starts[limb] + random.random((count, 1)) * axes
    outward = np.cross(axes[:, :3], random.normal(size=(count, 3)))
    outward /= np.linalg.norm(outward, axis=1, keepdims=True)
    return Shape(centres[:, :3] + centres[:, 3:] * outward)


def spread_out(points: np.ndarray, count: int) -> np.ndarray:
    """Pick points one by one, each as far as possible from those before it."""
    picked = points[:1]
    while len(picked) < count:
        gaps = np.linalg.norm(points[:, None] - picked, axis=2).min(axis=1)
        picked = np.vstack([picked, points[gaps.argmax()]])
    return picked


def write_pair(
    name: str, source: Shape, resampled: Shape, warp: Callable[[np.ndarray], np.ndarray]
) -> None:
    marks = spread_out(source.points, MARKS)
    target = resampled.with_points(warp(resampled.points))
    for role, shape, places in (("source", source, marks), ("target", target, warp(marks))):
        path = FOLDER / name.format(role)
        write(shape.with_points(shape.points.round(5)), path)
        write(Shape(places.round(5)), path.with_name(f"{path.stem}_marks.csv"))


def main() -> None:
    body = starfish()
    write_pair("{}.vtk", skin(body, 0.04, 0.043, 20), skin(body, 0.04, 0.044, 65), curl_arms)
    body = gecko()
    write_pair("curve_{}.vtk", skin(body, 0.015, 0.02, 8), skin(body, 0.015, 0.018, 31), wriggle)
    body = list(tree(np.zeros(3), np.array([0, 0, 0.6]), 0.055))
    write_pair("cloud_{}.csv", bark(body, 2000, seed=1), bark(body, 2100, seed=2), sway)


if __name__ == "__main__":
    main()
