"""Leave out vertices that a screen could not show."""

import numpy as np

from register.shapes.shape import Shape

MOST_VERTICES = 40_000  # of one side of a page; it also keeps indices within 16 bits
FIBRES = 100  # with more curves than this, whole ones are left out


def thinned(shape: Shape, most: int = MOST_VERTICES) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of at most `most` of the vertices in use, and cells among those."""
    cells = shape.cells
    if len(shape.points) > most and shape.kind == "curves":
        cells = _some_fibres(cells, most / len(shape.points))
    kept, cells = _in_use(cells, len(shape.points))
    if len(kept) <= most:
        return kept, cells
    standing_for = _representatives(shape.points[kept], most)
    if shape.kind == "points":
        cells = np.unique(standing_for)[:, None]
    else:
        cells = standing_for[cells]
        cells = cells[(cells != np.roll(cells, 1, axis=1)).all(axis=1)]
    return _in_use(kept[cells], len(shape.points))


def _in_use(cells: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    used = np.bincount(cells.ravel(), minlength=count) > 0
    return np.flatnonzero(used), (np.cumsum(used) - 1)[cells]


def _some_fibres(segments: np.ndarray, share: float) -> np.ndarray:
    fibre = np.cumsum(np.r_[0, segments[1:, 0] != segments[:-1, 1]])
    if not FIBRES < fibre[-1] < len(segments) / 2:  # a few curves, or segments in no order
        return segments
    return segments[fibre % int(1 / share + 1) == 0]


def _representatives(points: np.ndarray, most: int) -> np.ndarray:
    """Return for each point the most central one in its cell of a grid, with `most` occupied."""
    shifted = points - points.min(axis=0)
    spacing = max(np.linalg.norm(points.std(axis=0)) / most**0.5, shifted.max() / 1e6, 1e-300)
    while True:
        keys = (shifted / spacing).astype(np.int64) @ (1 << 20 * np.arange(points.shape[1]))
        occupied = 1 + np.count_nonzero(np.diff(np.sort(keys)))
        if occupied <= most:
            break
        spacing *= 1.05 * (occupied / most) ** 0.5
    _, cell, counts = np.unique(keys, return_inverse=True, return_counts=True)
    gaps = sum((x - (np.bincount(cell, x) / counts)[cell]) ** 2 for x in shifted.T / spacing)
    order = np.argsort(cell + gaps / 4)  # gaps are below 3
    return order[np.cumsum(counts) - counts][cell]
