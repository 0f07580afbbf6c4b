"""Wind cells consistently, and outward. Files are not trusted with either."""

import numpy as np
import torch

from register.shapes.graphs import components
from register.shapes.measure import cell_geometry, edges_of

SHEET = 0.3  # a piece whose mean normal is longer than this is a sheet, with no real inside
BOWL = 0.03  # the least depth of a sheet, over its radius, that tells its outside
TRUSTED_SHARE = 0.8


def orient(points: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, bool]:
    """Return the cells rewound, and whether their directions are normals that can be trusted.

    Each piece of a surface in 3-D or a curve in 2-D is turned to enclose a positive volume.
    Curves in 3-D keep the direction that most of their length has.
    """
    masses_, directions = cell_geometry(edges_of(*map(torch.from_numpy, (points, cells))))
    if directions is None:
        return cells, False
    masses = masses_.numpy()
    piece, signs = _consistent_signs(cells, len(points))

    if cells.shape[1] == points.shape[1]:
        normals = directions.numpy() * signs[:, None]
        centres = points.take(cells.T, axis=0).mean(axis=0)
        votes, trusted = _outward_votes(piece, masses, centres, normals)
    else:
        votes, trusted = np.bincount(piece, masses * signs), False
    flipped = (signs > 0) == (votes[piece] < 0)
    return np.where(flipped[:, None], cells[:, ::-1], cells), trusted


def _outward_votes(
    piece: np.ndarray, masses: np.ndarray, centres: np.ndarray, normals: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Return each piece's signed volume about its centroid, and whether those signs mean much.

    They do for a closed piece, and for a bowl that faces away from the rest, as the patches of a
    cracked mesh do. One other sheet can still be turned to agree with the other shape.
    """
    mass = np.bincount(piece, masses)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.column_stack([np.bincount(piece, masses * v) for v in values.T]) / mass[:, None]

    centroids, mean_normals = mean(centres), mean(normals)
    offsets = centres - centroids.take(piece, axis=0)
    votes, spreads = mean(
        np.stack([np.einsum("cd,cd->c", offsets, v) for v in (normals, offsets)]).T
    ).T
    away = ((centroids - mass @ centroids / mass.sum()) * mean_normals).sum(1)
    bowls = (np.abs(votes) > BOWL * np.sqrt(spreads)) & (votes * away > 0)
    doubtful = np.sort(mass[(np.linalg.norm(mean_normals, axis=1) > SHEET) & ~bowls])
    return votes, bool(doubtful[:-1].sum() <= (1 - TRUSTED_SHARE) * mass.sum())


def _consistent_signs(cells: np.ndarray, vertex_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's piece, and the ±1 that makes it agree with the rest of that piece.

    Two cells are neighbours when they, and no third, share a facet; they agree when they run
    through it in opposite senses.
    """
    count, corners = cells.shape
    if corners == 3:
        start, end = cells.ravel(), np.roll(cells, -1, axis=1).ravel()
        facets, senses = np.minimum(start, end) * vertex_count + np.maximum(start, end), start < end
    else:
        facets, senses = cells.ravel(), np.tile([True, False], count)
    order = np.argsort(facets)
    repeats = np.pad(np.diff(facets[order]) == 0, 1)
    shared = np.flatnonzero(repeats[1:-1] & ~repeats[:-2] & ~repeats[2:])
    first, second = order[shared], order[shared + 1]

    # Every cell is two nodes, as given and flipped. Joining the versions that agree splits
    # each piece into its two consistent windings.
    clash = senses[first] == senses[second]
    here, there = 2 * (first // corners), 2 * (second // corners) + clash
    roots = components(2 * count, np.r_[here, here ^ 1], np.r_[there, there ^ 1])
    given, flipped = roots.reshape(-1, 2).T
    lowest = np.minimum(given, flipped)
    return (np.cumsum(np.bincount(lowest) > 0) - 1)[lowest], np.where(given <= flipped, 1.0, -1.0)
