"""The syntax of Wavefront OBJ: a keyword and its values on each line.

Parsed here because VTK and trimesh both split or reorder vertices at texture and material seams.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from register.errors import ShapeError
from register.io.ragged import Ragged
from register.io.text import formatted, line_offsets, numbers, word_starts

_LISTS = (b"v", b"vt", b"vn")
_CORNER_FORMS = (" %d", " %d/%d", " %d//%d", " %d/%d/%d")


class Wavefront(NamedTuple):
    vertices: np.ndarray  # (N, 3), or (N, 6) with colours
    texture: np.ndarray  # (T, 1 to 3)
    normals: np.ndarray  # (M, 3)
    corners: np.ndarray  # (C, 3): a row of each of those, counted from 1, or 0 for none
    offsets: np.ndarray  # where each face or line starts among the corners
    is_line: np.ndarray
    statements: list[tuple[int, str]]  # such as `usemtl`, each with the count of cells before it


def parse(text: bytes) -> Wavefront:
    lines = _Lines(text)
    chosen = [lines.starting(keyword) for keyword in _LISTS]
    if not chosen[0].any():
        raise ShapeError("there are no vertices: this is not a Wavefront file")
    vertices, texture, normals = (
        lines.numbers(which, fewest) for which, fewest in zip(chosen, (3, 1, 3), strict=True)
    )
    is_line = lines.starting(b"l")
    is_cell = lines.starting(b"f") | is_line
    corners, offsets = _corners(lines.values(is_cell))
    for column, which, name in zip(corners.T, chosen, ("vertex", "vt", "vn"), strict=True):
        fewest = 1 if name == "vertex" else 0
        if column.min(initial=1) < fewest or column.max(initial=0) > which.sum():
            so_far = np.repeat(np.cumsum(which)[is_cell], np.diff(offsets))
            _resolve(column, so_far, which.sum(), name)
    others = np.flatnonzero(~np.any([*chosen, is_cell], axis=0))
    before = np.cumsum(is_cell)[others].tolist()
    return Wavefront(
        vertices.table(6 if vertices.sizes.min() >= 6 else 3),
        texture.table(min(texture.sizes.max(initial=1), 3)),
        normals.table(3),
        corners,
        offsets,
        is_line[is_cell],
        list(zip(before, map(lines.line, others), strict=True)),
    )


def serialise(model: Wavefront) -> Iterator[str]:
    libraries = [text for _, text in model.statements if text.startswith("mtllib")]
    yield from libraries  # some readers look for them only at the top
    for keyword, table in zip(_LISTS, model[:3], strict=True):
        yield from formatted(keyword.decode() + " %r" * table.shape[1] + "\n", table)
    # One template for all the cells, from a piece for each corner and a keyword before each cell.
    present = model.corners > 0
    pieces = np.array(_CORNER_FORMS, object)[present[:, 1] + 2 * present[:, 2]]
    keywords = np.array(["\nf", "\nl", "\n"], object)[np.append(model.is_line, 2)]
    statements: dict[int, list[str]] = {}
    for cell, text in model.statements:
        if not text.startswith("mtllib"):
            statements.setdefault(cell, []).append(text.replace("%", "%%"))
    for cell, texts in statements.items():
        keywords[cell] = "\n" + "".join(texts) + keywords[cell][1:]
    template = "".join(np.insert(pieces, model.offsets, keywords).tolist())
    yield template[1:] % tuple(model.corners[present].tolist())


class _Lines:
    """The lines of a file, without comments, indents or blank lines."""

    def __init__(self, text: bytes) -> None:
        text = text.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        text = re.sub(rb"#.*", b"", text).replace(b"\\\n", b" ").replace(b"\t", b" ")
        self.text = re.sub(rb"\n\s+", b"\n", text.strip() + b"\n")
        self.offsets = line_offsets(self.text)
        self.bytes = np.frombuffer(self.text + b"\n\n", np.uint8)

    def starting(self, keyword: bytes) -> np.ndarray:
        starts = self.offsets[:-1]
        matches = [self.bytes[starts + i] == byte for i, byte in enumerate(keyword)]
        return np.all([*matches, self.bytes[starts + len(keyword)] <= ord(" ")], axis=0)

    def values(self, chosen: np.ndarray) -> bytes:
        """Return some of the lines, with spaces in place of their keywords."""
        rows = Ragged(self.bytes[:-2], self.offsets).where(chosen)
        starts = rows.offsets[:-1]
        rows.values[starts] = rows.values[starts[rows.values[starts + 1] > 32] + 1] = ord(" ")
        return rows.values.tobytes()

    def numbers(self, chosen: np.ndarray, fewest: int) -> Ragged:
        rows = numbers(self.values(chosen))
        if len(rows) < chosen.sum() or (rows.sizes < fewest).any():
            lines = map(self.line, np.flatnonzero(chosen))
            short = next((line for line in lines if len(line.split()) <= fewest), "")
            raise ShapeError(f"the line {short.strip()[:60]!r} is cut short")
        return rows

    def line(self, index: int | np.integer) -> str:
        start, end = self.offsets[index : index + 2]
        return self.text[start:end].decode(errors="surrogateescape")


def _corners(text: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers of each `v/vt/vn`, (C, 3), and where each line starts among them."""
    if not text:
        return np.empty((0, 3), np.int64), np.zeros(1, np.int64)
    if b"/" not in text and len(rows := numbers(text, int)) == text.count(b"\n"):
        return np.outer(rows.values, [1, 0, 0]), rows.offsets
    text = text.replace(b"//", b"/0/")
    words, spaced = word_starts(text), text.replace(b"/", b" ")
    firsts = np.searchsorted(word_starts(spaced), np.append(words, len(text)))
    corners = Ragged(numbers(spaced, int).values, firsts).table(3)
    return corners, np.searchsorted(words, line_offsets(text))


def _resolve(indices: np.ndarray, so_far: np.ndarray, count: int, name: str) -> None:
    """Make indices count from 1, in place; a negative one counts back from the latest so far."""
    resolved = np.where(indices < 0, indices + so_far + 1, indices)
    is_bad = (resolved < 1) | (resolved > count)
    if name == "vertex" and is_bad.any():
        index = indices[is_bad][0]
        raise ShapeError(f"a face or line uses vertex {index}, but there are {count}, from 1 on")
    indices[:] = np.where(is_bad, 0, resolved)  # exporters do refer to a vt or vn that they omit
