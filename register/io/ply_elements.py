"""The syntax of PLY: a header that declares elements, then their rows as text or bytes.

Parsed here because VTK rounds coordinates to float32 and drops properties that it does not know,
and trimesh cannot read a binary file that mixes triangles with quads.
"""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np

from register.errors import ShapeError

NAMES = {
    "i1": "char",
    "u1": "uchar",
    "i2": "short",
    "u2": "ushort",
    "i4": "int",
    "u4": "uint",
    "f4": "float",
    "f8": "double",
}
_TYPES = {name: np.dtype(code) for code in NAMES for name in (NAMES[code], np.dtype(code).name)}
_TYPES |= {"int64": np.dtype("i8"), "uint64": np.dtype("u8")}  # not in the standard, but written
_ByteOrder = Literal["<", ">"]
_BYTE_ORDERS: dict[str, _ByteOrder] = {"binary_little_endian": "<", "binary_big_endian": ">"}

# By property: an array with a value or a list in each row, or a Python list if their sizes differ.
Columns = dict[str, Any]


class _Property(NamedTuple):
    name: str
    type: np.dtype
    size_type: np.dtype | None  # set for a list, whose size comes before its values


class _Element(NamedTuple):
    name: str
    rows: int
    properties: list[_Property]


def parse(content: bytes) -> dict[str, Columns]:
    """Return the columns of every element that has rows."""
    if not content.startswith(b"ply"):
        raise ShapeError("this is not a PLY file")
    end = re.search(rb"\nend_header[ \t]*\r?\n", content)
    if end is None:
        raise ShapeError("the PLY header is cut short")
    encoding, elements = _header(content[: end.start()].decode(errors="replace"))
    body = content[end.end() :]
    lines = filter(bytes.strip, body.splitlines() if encoding == "ascii" else [])
    parsed, offset = {}, 0
    for element in elements:
        try:
            if encoding == "ascii":
                parsed[element.name] = _text_columns(element, lines)
            else:
                order = _BYTE_ORDERS[encoding]
                parsed[element.name], offset = _binary_columns(element, body, offset, order)
        except (ValueError, OverflowError):
            raise ShapeError(
                f"cut short or damaged: the header's {element.rows} {element.name} rows "
                "are not all there"
            ) from None
    return parsed


def _header(text: str) -> tuple[str, list[_Element]]:
    encoding = None
    elements: list[_Element] = []
    for line in text.splitlines():
        match line.split():
            case ["format", name, _] if name == "ascii" or name in _BYTE_ORDERS:
                encoding = name
            case ["element", name, rows] if rows.isdecimal():
                elements.append(_Element(name, int(rows), []))
            case ["property", kind, name] if elements and kind in _TYPES:
                elements[-1].properties.append(_Property(name, _TYPES[kind], None))
            case ["property", "list", size, kind, name] if elements and {size, kind} <= set(_TYPES):
                elements[-1].properties.append(_Property(name, _TYPES[kind], _TYPES[size]))
            case ["format" | "element" | "property", *_]:
                raise ShapeError(f"the PLY header has a bad line: {line[:60]!r}")
    if encoding is None:
        raise ShapeError("the PLY header has no format line")
    return encoding, [element for element in elements if element.rows and element.properties]


def _row(element: _Element, take: Callable[[np.dtype, int], Any]) -> list[Any]:
    """Return one row's values, given a function that takes the next few of a type."""
    return [
        take(p.type, 1)[0] if p.size_type is None else take(p.type, int(take(p.size_type, 1)[0]))
        for p in element.properties
    ]


def _columns(element: _Element, rows: list[list[Any]]) -> Columns:
    columns: Columns = {}
    for p, values in zip(element.properties, zip(*rows, strict=True), strict=True):
        ragged = p.size_type is not None and len(set(map(len, values))) > 1
        columns[p.name] = list(values) if ragged else np.array(values, p.type)
    return columns


def _text_columns(element: _Element, lines: Iterator[bytes]) -> Columns:
    def take(kind: np.dtype, count: int) -> list[Any]:
        values = list(map(float if kind.kind == "f" else int, islice(words, count)))
        if len(values) != count:
            raise ValueError("the row is too short")
        return values

    rows = []
    for _ in range(element.rows):
        words = iter(next(lines, b"").split())  # MeshLab's rows may hold more than is declared
        rows.append(_row(element, take))
    return _columns(element, rows)


def _binary_columns(
    element: _Element, body: bytes, start: int, order: _ByteOrder
) -> tuple[Columns, int]:
    """Return the element's columns, and the offset at which it ends."""
    offset = start

    def take(kind: np.dtype, count: int) -> list[Any]:
        nonlocal offset
        if count < 0:
            raise ValueError("a list has a negative size")
        values = np.frombuffer(body, kind.newbyteorder(order), count, offset)
        offset += values.nbytes
        return values.tolist()

    # Nearly always every row is laid out like the first, and all can be read at once.
    first = _row(element, take)
    layout, sizes = [], {}
    for p, value in zip(element.properties, first, strict=True):
        if p.size_type is not None:
            layout.append((f"{p.name} size", p.size_type, ()))
            sizes[f"{p.name} size"] = len(value)
        layout.append((p.name, p.type, np.shape(value)))
    record = np.dtype(layout).newbyteorder(order)
    end = start + element.rows * record.itemsize
    if end <= len(body):
        table = np.frombuffer(body, record, element.rows, start)
        if all((table[name] == size).all() for name, size in sizes.items()):
            return {p.name: table[p.name].astype(p.type) for p in element.properties}, end
    rows = [first, *(_row(element, take) for _ in range(element.rows - 1))]
    return _columns(element, rows), offset
