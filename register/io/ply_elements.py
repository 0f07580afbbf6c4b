"""The syntax of PLY: a header that declares elements, then their rows as text or bytes.

Parsed here because VTK rounds coordinates to float32 and drops properties that it does not know,
and trimesh cannot read a binary file that mixes triangles with quads.
"""

import re
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np

from register.errors import ShapeError
from register.io.columns import AXES
from register.io.guards import check_points, printable
from register.io.precision import may_have_lost_digits
from register.io.ragged import Ragged, side_by_side, spans
from register.io.text import numbers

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

Columns = dict[str, Any]  # by property: an array with a value in each row, or a Ragged of lists


class _Property(NamedTuple):
    name: str
    type: np.dtype
    size_type: np.dtype | None  # set for a list, whose size comes before its values


class _Element(NamedTuple):
    name: str
    rows: int
    properties: list[_Property]


def parse(content: bytes) -> tuple[dict[str, Columns], list[str]]:
    """Return the columns of every element that has rows, and the header's comment lines."""
    if not content.startswith(b"ply"):
        raise ShapeError("this is not a PLY file")
    end = re.search(rb"\nend_header[ \t]*\r?\n", content)
    if end is None:
        raise ShapeError("the PLY header is cut short")
    header = content[: end.start()].decode(errors="surrogateescape").split("\n")
    encoding, elements = _header(header)
    body = content[end.end() :]
    lines = numbers(body) if encoding == "ascii" else None
    parsed, offset = {}, 0  # in lines or in bytes
    for element in elements:
        if element.name == "vertex":
            check_points(element.rows)
        try:
            if lines is not None:
                parsed[element.name] = _text_columns(element, lines.part(offset, element.rows))
                offset += element.rows
            else:
                order = _BYTE_ORDERS[encoding]
                parsed[element.name], offset = _binary_columns(element, body, offset, order)
        except (ValueError, OverflowError, struct.error):
            raise ShapeError(
                f"cut short or damaged: the header's {element.rows} {printable(element.name)} rows "
                "are not all there"
            ) from None
    return parsed, [line.strip() for line in header if line.startswith(("comment", "obj_info"))]


def serialise(elements: dict[str, Columns], comments: list[str]) -> bytes:
    header, blocks = ["ply", "format binary_little_endian 1.0", *comments], []
    for name, columns in elements.items():
        rows = len(next(iter(columns.values())))
        header.append(f"element {name} {rows}")
        pieces = []  # each as its values, and how many of them go into each row
        for label, column in columns.items():
            new: list[tuple[np.ndarray, Any]] = [(column, 1)]
            if isinstance(column, Ragged):
                size_type = np.uint8 if column.sizes.max() < 256 else np.int32  # most expect uchar
                new = [(column.sizes.astype(size_type), 1), (column.values, column.sizes)]
            stored = [(_storable(values), counts) for values, counts in new]
            types = " ".join(NAMES[values.dtype.str[1:]] for values, _ in stored)
            header.append(f"property {'list ' * (len(new) - 1)}{types} {label}")
            pieces += [
                Ragged.sized(values.view(np.uint8), np.broadcast_to(counts * values.itemsize, rows))
                for values, counts in stored
            ]
        blocks.append(side_by_side(pieces).values.tobytes())
    return "\n".join([*header, "end_header\n"]).encode(errors="surrogateescape") + b"".join(blocks)


def _header(lines: list[str]) -> tuple[str, list[_Element]]:
    encoding = None
    elements: list[_Element] = []
    for line in lines:
        match line.split():
            case ["format", name, _] if name == "ascii" or name in _BYTE_ORDERS:
                encoding = name
            case ["element", name, rows] if re.fullmatch("[0-9]{1,30}", rows):
                elements.append(_Element(name, int(rows), []))
            case ["property", kind, name] if elements and kind in _TYPES:
                elements[-1].properties.append(_Property(name, _TYPES[kind], None))
            case ["property", "list", size, kind, name] if (
                elements and size in _TYPES and kind in _TYPES and _TYPES[size].kind != "f"
            ):
                elements[-1].properties.append(_Property(name, _TYPES[kind], _TYPES[size]))
            case ["format" | "element" | "property", *_]:
                raise ShapeError(f"the PLY header has a bad line: {line[:60]!r}")
    if encoding is None:
        raise ShapeError("the PLY header has no format line")
    return encoding, [element for element in elements if element.rows and element.properties]


def _text_columns(element: _Element, lines: Ragged) -> Columns:
    if len(lines) < element.rows:
        raise ValueError("there are too few lines")

    def take(kind: np.dtype, positions: np.ndarray) -> np.ndarray:
        values = lines.values[positions]
        converted = values.astype(kind)
        if kind.kind != "f" and not np.array_equal(converted, values):
            raise ValueError("a number does not fit its type")
        return converted

    # MeshLab's rows may hold more than is declared, so it is no fault to end early.
    columns = _gather(element, lines.offsets, take, lambda kind: 1)[0]
    scalars = [p.name for p in element.properties[:3] if p.size_type is None]
    if scalars == list(AXES) and may_have_lost_digits(points := lines.table(3)):
        columns |= dict(zip(AXES, points.T, strict=True))
    return columns


def _binary_columns(
    element: _Element, body: bytes, start: int, order: _ByteOrder
) -> tuple[Columns, int]:
    """Return the element's columns, and the offset at which it ends."""

    def take(kind: np.dtype, positions: np.ndarray) -> np.ndarray:
        count = max(len(body) - kind.itemsize + 1, 0)
        at_every_byte = np.ndarray((count,), kind.newbyteorder(order), body, strides=(1,))
        return at_every_byte[positions].astype(kind)

    # Nearly always every row is as long as the first, and none need be visited in turn.
    length = _row_offsets(element, body, start, order, 1)[1] - start
    if start + element.rows * int(length) <= len(body):
        offsets = start + length * np.arange(element.rows + 1)
        with suppress(ValueError):
            columns, ends = _gather(element, offsets, take, lambda kind: kind.itemsize)
            if np.array_equal(ends, offsets[1:]):
                return columns, int(offsets[-1])
    offsets = _row_offsets(element, body, start, order, element.rows)
    return _gather(element, offsets, take, lambda kind: kind.itemsize)[0], int(offsets[-1])


def _row_offsets(
    element: _Element, body: bytes, start: int, order: _ByteOrder, rows: int
) -> np.ndarray:
    """Return where each row starts and the last ends, by stepping over one list after another."""
    lists, fixed = [], 0
    for p in element.properties:
        if p.size_type is not None:
            size = struct.Struct(order + p.size_type.char.upper().replace("L", "Q"))  # unsigned
            lists.append((fixed, size.unpack_from, size.size, p.type.itemsize))
        fixed = fixed + p.type.itemsize if p.size_type is None else 0
    offsets, at = [start], start
    for _ in range(rows):
        for before, unpack, size_bytes, item_bytes in lists:
            at += before + size_bytes + unpack(body, at + before)[0] * item_bytes
        at += fixed
        if at > len(body):
            raise ValueError("the rows run past the end")
        offsets.append(at)
    return np.array(offsets)


def _gather(
    element: _Element,
    offsets: np.ndarray,
    take: Callable[[np.dtype, np.ndarray], np.ndarray],
    width: Callable[[np.dtype], int],
) -> tuple[Columns, np.ndarray]:
    """Read all rows at once, a property at a time. Return the columns and where the rows ended."""
    at, ends = offsets[:-1].copy(), offsets[1:]

    def advance(kind: np.dtype, counts: Any = 1) -> np.ndarray:
        starts = at.copy()
        if np.any(counts < 0) or np.any(counts > (ends - at) // width(kind)):
            raise ValueError("a row is too short")
        at[:] += counts * width(kind)
        return starts

    columns: Columns = {}
    for p in element.properties:
        if p.size_type is None:
            columns[p.name] = take(p.type, advance(p.type))
        else:
            sizes = take(p.size_type, advance(p.size_type)).astype(np.int64)
            positions = spans(advance(p.type, sizes), sizes, width(p.type))
            columns[p.name] = Ragged.sized(take(p.type, positions), sizes)
    return columns, at


def _storable(values: np.ndarray) -> np.ndarray:
    """Return values in one of PLY's types, which include no booleans or 64-bit integers."""
    if values.dtype.str[1:] not in NAMES:
        fits_int = values.dtype.kind != "f" and np.array_equal(values, values.astype(np.int32))
        values = values.astype(np.int32 if fits_int else np.float64)
    return np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
