"""The table of formats, and the checks and messages that they share.

A reader or writer raises `ShapeError` with the cause alone; the path is put in front here.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from register.atomic import replacing
from register.errors import FileError, ShapeError
from register.io import obj, ply, stl, table, vtk
from register.shapes.adapters import as_shape
from register.shapes.shape import Shape


class Format(NamedTuple):
    read: Callable[[Path], Shape]
    write: Callable[[Shape, Path], None]


FORMATS = {
    ".vtk": Format(vtk.read_legacy, vtk.write_legacy),
    ".vtp": Format(vtk.read_xml, vtk.write_xml),
    ".ply": Format(ply.read, ply.write),
    ".obj": Format(obj.read, obj.write),
    ".stl": Format(stl.read, stl.write),
    ".csv": Format(table.read, table.write_csv),
    ".tsv": Format(table.read, table.write_tsv),
    ".txt": Format(table.read, table.write_tsv),
}

# First bytes that give a mislabelled file away.
_SIGNATURES = {".vtk": (b"# vtk DataFile",), ".ply": (b"ply\n", b"ply\r"), ".vtp": (b"<VTKFile",)}


def read(path: str | os.PathLike[str]) -> Shape:
    """Read a shape with the file's own vertices, in the file's order.

    Raises `FileError` if the file is missing, damaged or not what its extension says.
    """
    path = Path(path)
    try:
        with path.open("rb") as file:
            start = file.read(64)
        reader = _format_of(path).read
        _check_start(start, path.suffix.lower())
        return reader(path)
    except ShapeError as error:
        raise FileError(f"{path}: {error}") from error
    except OSError as error:
        raise FileError(f"{path}: cannot be read: {error.strerror or error}") from error


def load(item: Any) -> Shape:
    """Return the Shape of a path, an array, a tensor, or a PyVista or trimesh object."""
    return read(item) if isinstance(item, str | os.PathLike) else as_shape(item)


def write(shape: Shape, path: str | os.PathLike[str]) -> None:
    """Write a shape in the format that the extension names, whole or not at all.

    Raises `FileError` if the format cannot hold the shape or the file cannot be written.
    """
    path = Path(path)
    try:
        writer = _format_of(path).write
        with replacing(path) as temporary:
            writer(shape, temporary)
    except ShapeError as error:
        raise FileError(f"{path}: {error}") from error


def _format_of(path: Path) -> Format:
    if path.suffix.lower() not in FORMATS:
        problem = f"unknown extension {path.suffix}" if path.suffix else "no extension"
        raise ShapeError(f"{problem}; use one of {', '.join(FORMATS)}")
    return FORMATS[path.suffix.lower()]


def _check_start(start: bytes, suffix: str) -> None:
    if not start:
        raise ShapeError("the file is empty")
    if start.startswith(b"version https://git-lfs"):
        raise ShapeError("this is a Git LFS pointer, not the file itself; run `git lfs pull`")
    for real_suffix, signatures in _SIGNATURES.items():
        if real_suffix != suffix and start.startswith(signatures):
            raise ShapeError(f"the contents are those of a {real_suffix} file; rename it")
