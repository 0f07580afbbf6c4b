"""Check the counts that a VTK file declares.

VTK trusts them: it sets memory aside unseen, and follows the sizes of cells out of their array.
"""

import math
import re

import numpy as np

from register.errors import ShapeError
from register.io.guards import MOST_BYTES, check_bytes, check_claim, check_points, damaged
from register.io.text import numbers

_CELLS = ("vertices", "lines", "polygons", "triangle_strips", "cells")
_SECTION = re.compile(
    rb"\n[ \t]*(points|%b|cell_types|point_data|cell_data|dimensions|[xyz]_coordinates"
    rb"|(?:field|lookup_table) \S+|scalars \S+ \w+)((?:[ \t]+-?\d{1,30}){1,3})"
    % "|".join(_CELLS).encode(),
    re.IGNORECASE,
)
_ARRAY = re.compile(
    rb"\n[^\s\d.-]\S{0,255} (-?\d{1,30}) (-?\d{1,30}) "
    rb"(?:bit|char|short|int|long|float|double|string|variant|unsigned_|signed_|utf8|vtk)",
    re.IGNORECASE,
)
_XML_COUNT = re.compile(rb"NumberOf(\w+)\s*=\s*[\"']\s*([-+]?\d{1,30})")
_BEST_COMPRESSION = 1000


def is_text(content: bytes) -> bool:
    return bool(re.match(rb"(?i).*\n.*\n\s*ascii", content))


def check_legacy(content: bytes) -> None:
    header = re.match(rb"# vtk DataFile Version +([0-5])\.\d\s*?\n.*", content)
    if header is None:
        raise damaged("a legacy VTK")
    most = 8 * len(content)  # values, if each is a bit
    for section in _SECTION.finditer(content, header.end()):
        name, counts = section[1].split()[0].decode().lower(), _counts(section[2].split())
        if name == "points":
            check_points(counts[0])
        check_claim(math.prod(counts) if name == "dimensions" else max(counts), name, most)
        if name in _CELLS and header[1] != b"5" and len(counts) > 1:
            _check_counted_cells(content, section.start(2), counts[1])
    for words in _ARRAY.findall(content, header.end()):
        check_claim(math.prod(_counts(words)), "values", most)


def check_xml(content: bytes) -> None:
    header = content.partition(b"<AppendedData")[0]
    most = len(content) * (_BEST_COMPRESSION if b"compressor" in header[:1024] else 8)
    counts: dict[bytes, list[int]] = {}
    for name, count in _XML_COUNT.findall(header):
        counts.setdefault(name, []).extend(_counts([count]))
    components = counts.pop(b"Components", [])
    check_points(sum(counts.get(b"Points", [])))
    for name, pieces in counts.items():
        check_claim(sum(pieces), name.decode().lower(), min(most, MOST_BYTES // 32))
    values = sum(counts.get(b"Points", [])) * max(components, default=1)
    check_bytes(values)
    check_claim(values, "values", most)


def _counts(words: list[bytes]) -> list[int]:
    counts = list(map(int, words))
    if min(counts) < 0:
        raise ShapeError(f"damaged: the header has a count of {min(counts)}")
    return counts


def _check_counted_cells(content: bytes, start: int, length: int) -> None:
    """Before version 5, cells are one list in which the size of each comes before its vertices.

    `start` is at the section's two counts, of cells and of numbers in the list.
    """
    if is_text(content):
        end = re.compile(rb"[A-Za-z]|\Z").search(content, start)
        values = numbers(content[start : end and end.start()], int).values[2 : 2 + length]
    else:
        start = content.find(b"\n", start) + 1 or len(content)
        values = np.frombuffer(content, ">i4", min(length, (len(content) - start) // 4), start)
    check_claim(length, "sizes and indices of cells", len(values))
    step = int(values[0]) + 1 if length else 1
    if step > 0 and length % step == 0 and (values[::step] == step - 1).all():
        return
    sizes, at = values.astype(np.int64).data, 0
    while at < length and sizes[at] >= 0:
        at += sizes[at] + 1
    if at != length:
        raise ShapeError("the sizes of the cells do not match their list of vertices")
