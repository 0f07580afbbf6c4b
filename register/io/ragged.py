"""Rows of different lengths, such as polygons or lines of numbers, handled without a loop."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Ragged:
    """Row i is `values[offsets[i] : offsets[i + 1]]`."""

    values: np.ndarray
    offsets: np.ndarray

    @classmethod
    def sized(cls, values: np.ndarray, sizes: np.ndarray) -> "Ragged":
        return cls(values, np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)]))

    @classmethod
    def regular(cls, table: np.ndarray) -> "Ragged":
        return cls(table.ravel(), table.shape[1] * np.arange(len(table) + 1))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.offsets)

    def part(self, start: int, count: int) -> "Ragged":
        """Return `count` rows, or as many as there are from row `start` on."""
        offsets = self.offsets[min(start, len(self)) : start + count + 1]
        return Ragged(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])

    def where(self, chosen: np.ndarray) -> "Ragged":
        return Ragged.sized(self.values[np.repeat(chosen, self.sizes)], self.sizes[chosen])

    def within(self, starts: Any, sizes: np.ndarray) -> "Ragged":
        """Return a stretch of each row."""
        return Ragged.sized(self.values[spans(self.offsets[:-1] + starts, sizes)], sizes)

    def table(self, width: int) -> np.ndarray:
        """Return the first values of each row, (rows, width), with zeros where a row has ended."""
        sizes = self.sizes
        if len(self) and (sizes == sizes[0]).all():
            rows = self.values.reshape(len(self), sizes[0])[:, :width]
            return np.pad(rows, ((0, 0), (0, width - rows.shape[1])))
        present = np.arange(width) < sizes[:, None]
        table = np.zeros(present.shape, self.values.dtype)
        table[present] = self.values[(self.offsets[:-1, None] + np.arange(width))[present]]
        return table


def spans(starts: np.ndarray, sizes: np.ndarray, step: int = 1) -> np.ndarray:
    """Return `sizes[i]` positions from each `starts[i]` on, end to end."""
    before = np.cumsum(sizes) - sizes
    return np.repeat(starts - step * before, sizes) + step * np.arange(sizes.sum())


def side_by_side(parts: list[Ragged]) -> Ragged:
    """Join row i of every part into one row."""
    sizes = np.column_stack([part.sizes for part in parts])
    if (sizes == sizes[:1]).all() and len(sizes):
        return Ragged.regular(np.hstack([part.values.reshape(len(sizes), -1) for part in parts]))
    values = np.empty(sizes.sum(), np.result_type(*(part.values for part in parts)))
    starts = np.cumsum(sizes).reshape(sizes.shape) - sizes
    for i, part in enumerate(parts):
        values[spans(starts[:, i], sizes[:, i])] = part.values
    return Ragged.sized(values, sizes.sum(axis=1))
