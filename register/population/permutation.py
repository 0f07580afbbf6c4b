"""A permutation test of how much of the subjects' variance a grouping or a number explains."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from register.errors import OptionError

PERMUTATIONS, MOST_PERMUTATIONS = 4999, 1_000_000
AT_ONCE = 2**23  # numbers
TIE = 1e-9


def design_of_groups(labels: Sequence[Any]) -> np.ndarray:
    """Return (N, G − 1) orthonormal columns that span the differences between groups."""
    groups = list(dict.fromkeys(labels))
    if not 1 < len(groups) < len(labels):
        raise OptionError("a test needs two groups or more, and two subjects in one of them")
    return _orthonormal(np.array([[label == group for group in groups[1:]] for label in labels]))


def design_of_numbers(values: np.ndarray) -> np.ndarray:
    """Return the one column, (N, 1), of a straight line's slope."""
    return _orthonormal(values[:, None])


def explained(data: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Return the share of the variance, (…, V), of V vectors, (N, V, E), for (…, N, K) designs."""
    centred = (data - data.mean(0)).reshape(len(data), -1)
    fitted = np.tensordot(design, centred, (-2, 0)).reshape(*design.shape[:-2], -1, *data.shape[1:])
    total = np.square(centred).sum(0).reshape(data.shape[1:]).sum(1)
    return np.einsum("...kve,...kve->...v", fitted, fitted) / np.maximum(total, 1e-300)


def by_chance(data: np.ndarray, design: np.ndarray, permutations: int, seed: int) -> np.ndarray:
    """Return the largest share that any of the vectors reaches under each shuffle, in order."""
    if not 1 <= permutations <= MOST_PERMUTATIONS:
        raise OptionError(f"permutations must be between 1 and {MOST_PERMUTATIONS:,}")
    rng, largest = np.random.default_rng(seed), []
    batch = max(1, AT_ONCE // (design.shape[1] * max(data[0].size, len(data))))
    for done in range(0, permutations, batch):
        rows = np.tile(np.arange(len(data)), (min(batch, permutations - done), 1))
        largest.append(explained(data, design[rng.permuted(rows, axis=1)]).max(1))
    return np.sort(np.concatenate(largest))


def p_values(observed: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """The true labels count as one more shuffle, which keeps the test's level at any count."""
    return (1 + len(chance) - chance.searchsorted(observed - TIE)) / (1 + len(chance))


def permutation_test(
    scores: np.ndarray, design: np.ndarray, permutations: int = PERMUTATIONS, seed: int = 0
) -> tuple[float, float]:
    """Return the share of the variance of (N, M) scores that is explained, and its p-value."""
    if not scores.size:
        raise OptionError("the subjects are all alike, so there is nothing to explain")
    data = scores[:, None]
    share = explained(data, design)
    return share.item(), p_values(share, by_chance(data, design, permutations, seed)).item()


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    return np.linalg.qr(columns - columns.mean(0))[0]
