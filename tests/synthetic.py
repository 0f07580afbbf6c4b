"""Small shapes with a known deformation, and measurements that do not use the product."""

from functools import cache
from pathlib import Path

import numpy as np
import pyvista as pv
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import register
from register import Shape

DATA = Path(__file__).parents[1] / "data"
PAIRS = {"surface": "{}.vtk", "curve": "curve_{}.vtk", "cloud": "cloud_{}.csv"}


def paths(name):
    return [DATA / PAIRS[name].format(side) for side in ("source", "target")]


def shapes(name):
    """One of the sample pairs, as bare geometry."""
    return [Shape(s.points, s.triangles, s.segments) for s in map(register.read, paths(name))]


def marks(name):
    files = [path.with_name(f"{path.stem}_marks.csv") for path in paths(name)]
    return [np.loadtxt(path, delimiter=",", skiprows=1) for path in files]


@cache
def fitted(name):
    """The default fit of a sample pair."""
    return register.fit(*paths(name))


def size(points):
    return 4 * np.sqrt(np.var(points, axis=0).sum())


def error(found, truth):
    """The mean distance between paired rows, as a percentage of the size."""
    return 100 * np.linalg.norm(found - truth, axis=1).mean() / size(truth)


def marks_error(result, name):
    source, target = marks(name)
    return error(result.transform(source), target)


def in_space(points):
    return np.pad(points, ((0, 0), (0, 3 - points.shape[1])))


def polydata(shape):
    cells = {"surface": "faces", "curves": "lines", "points": "verts"}[shape.kind]
    return pv.PolyData(
        in_space(shape.points), **{cells: pv.CellArray.from_regular_cells(shape.cells, deep=True)}
    )


def distances(points, shape):
    """From each point to a shape, by VTK or SciPy."""
    points = in_space(points)
    if shape.kind == "points":
        return KDTree(in_space(shape.points)).query(points)[0]
    closest = polydata(shape).find_closest_cell(points, return_closest_point=True)[1]
    return np.linalg.norm(closest - points, axis=1)


def gap(a, b):
    """The mean two-way distance between shapes, as a percentage of the second's size."""
    return 50 * (distances(a.points, b).mean() + distances(b.points, a).mean()) / size(b.points)


def polyline(points, closed=False):
    rows = np.arange(len(points))
    return Shape(points, segments=np.c_[rows, np.roll(rows, -1)][: None if closed else -1])


def ring(radius=np.ones_like, count=200):
    """A closed, anticlockwise plane curve, from its radius as a function of the angle."""
    t = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return polyline(radius(t)[:, None] * np.c_[np.cos(t), np.sin(t)], closed=True)


def outline(count=200):
    """A plane curve with no symmetry."""
    return ring(lambda t: 1 + 0.3 * np.cos(2 * t) + 0.2 * np.sin(3 * t + 1) ** 3, count)


def helix(count=200):
    t = np.linspace(0, 1, count)
    return polyline(np.c_[(1 - t / 2) * np.cos(9 * t), (1 - t / 2) * np.sin(9 * t), 2 * t - 1])


def squiggle(count=200):
    """A space curve that, unlike a helix, cannot slide along itself."""
    t = np.linspace(0, 1, count)
    z = 0.7 * np.sin(3 * t + 1) + 0.2 * np.cos(13 * t)
    return polyline(np.c_[(1 + t) * np.cos(5 * t), 0.6 * np.sin(8 * t), z])


def sphere(subdivisions=3):
    mesh = pv.Icosphere(nsub=subdivisions)
    return Shape(mesh.points, mesh.regular_faces)


def pebble(subdivisions=3):
    """A closed surface with no symmetry."""
    ball = sphere(subdivisions)
    bumps = np.array([[0.8, 0.6, 0], [-0.6, 0, 0.8], [0, -1, 0]])
    heights = np.exp(8 * (ball.points @ bumps.T - 1)) @ [0.8, 0.7, 0.4]
    return ball.with_points(ball.points * (1 + heights[:, None]) * [1.2, 0.8, 0.6])


def sheet(count=12):
    mesh = pv.Plane(i_size=2, j_size=1.4, i_resolution=count, j_resolution=count).triangulate()
    return Shape(mesh.points, mesh.regular_faces)


def bent(shape, amount=0.2):
    """The shape under a smooth warp. Its vertices are the truth for the original's."""
    return shape.with_points(shape.points + amount * np.cos(1.5 * np.roll(shape.points, 1, 1)))


def turn(degrees, dimension=3):
    axis = np.array([0, 0, 1] if dimension == 2 else [1 / 3, 2 / 3, 2 / 3])
    return Rotation.from_rotvec(degrees * axis, degrees=True).as_matrix()[:dimension, :dimension]


def placed(shape, matrix, shift=0.0):
    """The shape under a matrix, or a scale factor, and then a shift."""
    return shape.with_points(np.dot(shape.points, np.transpose(matrix)) + shift)


def rewound(shape, share):
    """The shape with about this share of its cells reversed."""
    chosen = np.random.default_rng(0).random((len(shape.cells), 1)) < share
    return with_cells(shape.points, np.where(chosen, shape.cells[:, ::-1], shape.cells))


def unwelded(shape):
    rows = np.arange(shape.cells.size).reshape(shape.cells.shape)
    return with_cells(shape.points[shape.cells.ravel()], rows)


def shuffled(shape):
    rng = np.random.default_rng(0)
    order = rng.permutation(len(shape.points))
    return with_cells(shape.points[order], rng.permutation(order.argsort()[shape.cells]))


def with_unused_vertices(shape):
    strays = 3 + np.random.default_rng(0).normal(size=(50, shape.dimension))
    return with_cells(np.r_[strays, shape.points], shape.cells + len(strays))


def cropped(shape, keep):
    """The cells whose vertices are all kept, with no other vertices."""
    cells = shape.cells[keep[shape.cells].all(axis=1)]
    used, rows = np.unique(cells, return_inverse=True)
    return with_cells(shape.points[used], rows.reshape(cells.shape))


def with_cells(points, cells):
    return Shape(points, **{1: {}, 2: {"segments": cells}, 3: {"triangles": cells}}[len(cells.T)])
