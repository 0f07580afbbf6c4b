"""Pieces of a graph, and distances within it.

SciPy has both, but importing it and building its matrices would take a third of a draft fit.
"""

from typing import Any

import numpy as np

from register.engine.jit import compiled


def components(count: int, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the lowest node that edges connect to each of `count` nodes."""
    roots = np.arange(count)
    _join(roots, starts, ends)
    return roots


def path_lengths(
    count: int, starts: np.ndarray, ends: np.ndarray, lengths: np.ndarray, origins: np.ndarray
) -> np.ndarray:
    """Return each node's distance to each origin, (count, origins); it is ∞ with no path."""
    distances = np.full((count, len(origins)), np.inf, np.float32)
    distances[origins, np.arange(len(origins))] = 0
    _relax(distances, starts, ends, lengths.astype(np.float32))
    return distances


@compiled
def _join(roots: Any, starts: Any, ends: Any) -> None:
    """Union and find, with paths halved on the way. A parent is never above its child."""
    for edge in range(len(starts)):
        a, b = starts[edge], ends[edge]
        while roots[a] != a or roots[b] != b:
            roots[a], roots[b] = roots[roots[a]], roots[roots[b]]
            a, b = roots[a], roots[b]
        roots[max(a, b)] = min(a, b)
    for node in range(len(roots)):
        roots[node] = roots[roots[node]]


@compiled
def _relax(distances: Any, starts: Any, ends: Any, lengths: Any) -> None:
    """Bellman–Ford, to and fro: a few sweeps do, for edges in `spatial_order`."""
    changes, backwards = 1, False
    while changes:
        changes, backwards = 0, not backwards
        for step in range(len(starts)):
            edge = len(starts) - 1 - step if backwards else step
            here, there, length = distances[starts[edge]], distances[ends[edge]], lengths[edge]
            for k in range(len(here)):
                a, b = here[k], there[k]
                here[k], there[k] = min(a, b + length), min(b, a + length)
                changes += (b + length < a) | (a + length < b)
