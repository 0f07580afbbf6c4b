"""The table of formats, and the checks that they share."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from register.atomic import replacing
from register.errors import OptionError, ShapeError
from register.io import (
    fcsv,
    freesurfer,
    gifti,
    glb,
    label_maps,
    markups,
    npy,
    obj,
    off,
    ply,
    stl,
    streamlines,
    table,
    vtk,
)
from register.io.guards import blaming, check_points, first_bytes
from register.paths import IMAGE_EXTENSIONS, extension_of, file_of, labels_of
from register.shapes.adapters import as_shape
from register.shapes.shape import SCANNER, Shape


class Format(NamedTuple):
    read: Callable[[Path], Shape]
    write: Callable[[Shape, Path], None] | None = None


FORMATS = {
    ".vtk": Format(vtk.read_legacy, vtk.write_legacy),
    ".vtp": Format(vtk.read_vtp, vtk.write_vtp),
    ".vtu": Format(vtk.read_vtu, vtk.write_vtu),
    ".ply": Format(ply.read, ply.write),
    ".obj": Format(obj.read, obj.write),
    ".stl": Format(stl.read, stl.write),
    ".off": Format(off.read, off.write),
    ".glb": Format(glb.read),
    ".gii": Format(gifti.read, gifti.write),
    ".gii.gz": Format(gifti.read, gifti.write_gzipped),
    ".surf": Format(freesurfer.read, freesurfer.write),
    ".trk": Format(streamlines.read_trk, streamlines.write_trk),
    ".tck": Format(streamlines.read_tck, streamlines.write_tck),
    ".fcsv": Format(fcsv.read, fcsv.write),
    ".mrk.json": Format(markups.read, markups.write),
    ".csv": Format(table.read, table.write_csv),
    ".tsv": Format(table.read, table.write_tsv),
    ".txt": Format(table.read, table.write_txt),
    ".xyz": Format(table.read_xyz, table.write_xyz),
    ".npy": Format(npy.read, npy.write),
    **dict.fromkeys(IMAGE_EXTENSIONS, Format(label_maps.read)),
}

_IN_SCANNER = {".trk", ".tck", ".fcsv", ".mrk.json", *IMAGE_EXTENSIONS}  # by their definition

# First bytes that give a mislabelled file away, by the extension that it should end with.
_SIGNATURES = {
    ".vtk": rb"# vtk DataFile",
    ".vtp": rb"(?s)\s*<.*VTKFile[^>]* type=.PolyData",
    ".vtu": rb"(?s)\s*<.*VTKFile[^>]* type=.UnstructuredGrid",
    ".ply": rb"ply[\r\n]",
    ".off": rb"C?N?OFF[\r\n]",
    ".glb": rb"glTF\x02\0",
    ".gii": rb"(?s)\s*<.*GIFTI ",
    ".surf": freesurfer.MAGIC,
    ".trk": rb"TRACK\0",
    ".tck": rb"mrtrix tracks",
    ".fcsv": rb"(\xef\xbb\xbf)?# Markups fiducial file",
    ".mrk.json": rb"(?s)\s*\{.*markups-schema",
    ".npy": rb"\x93NUMPY",
    ".nrrd": rb"NRRD000",
    ".nii": rb"(?s).{344}n\+1\0",
    ".stl": rb"\s*solid.*\s+facet normal",
    ".obj": rb"(?s)(.*\n)?(v[nt]?( +[-\d.e]+){2,7}\s*\n){2}",
    ".zip": rb"PK\x03\x04",
}


def read(path: str | os.PathLike[str], labels: Iterable[int | str] | int | None = None) -> Shape:
    """Read a shape with the file's own vertices, in the file's order.

    `labels` chooses among those of a label map, as a path such as `seg.nii.gz:3,5` does.
    Raises `FileError` if the file is missing, damaged, too large or not what its extension says.
    """
    file = file_of(path)
    chosen = labels_of(path) if labels is None else _label_names(labels)
    if chosen is not None and extension_of(file) not in IMAGE_EXTENSIONS:
        raise OptionError(f"{file}: labels can be chosen only in a label map")
    # Arithmetic on the numbers of a damaged file may overflow before they are refused.
    with blaming(file), np.errstate(all="ignore"):
        extension = _extension_to_read(file, first_bytes(file))
        shape = FORMATS[extension].read(file) if chosen is None else label_maps.read(file, chosen)
        check_points(len(shape.points))
        return shape.from_origin(SCANNER if extension in _IN_SCANNER else None)


def load(item: Any) -> Shape:
    """Return the Shape of a path, an array, a tensor, or a PyVista or trimesh object."""
    return read(item) if isinstance(item, str | os.PathLike) else as_shape(item)


def write(shape: Any, path: str | os.PathLike[str]) -> None:
    """Write a shape in the format that the name asks for, whole or not at all.

    Raises `FileError` if the format cannot hold the shape or the file cannot be written.
    """
    shape, path = as_shape(shape), Path(path)
    with blaming(path), np.errstate(all="ignore"):
        extension = extension_of(path) or (".surf" if freesurfer.is_named(path, shape) else "")
        writable = [name for name, known in FORMATS.items() if known.write]
        if not extension:
            raise _unknown(path, writable)
        writer = FORMATS[extension].write
        if writer is None:
            raise ShapeError(f"a shape cannot be written as {extension}; use {', '.join(writable)}")
        with replacing(path) as temporary:
            writer(shape.from_origin(SCANNER if extension in _IN_SCANNER else None), temporary)


def _label_names(labels: Any) -> list[str]:
    items = labels.split(",") if isinstance(labels, str) else labels
    items = items if isinstance(items, Iterable) else [items]
    return [f"{item:.15g}" if isinstance(item, float) else str(item).strip() for item in items]


def _extension_to_read(path: Path, start: bytes) -> str:
    extension = extension_of(path)
    real = next((name for name, sign in _SIGNATURES.items() if re.match(sign, start)), "")
    if real == ".surf" and not extension:
        return real
    if real == ".zip":
        raise ShapeError("this is a zip archive or a workbook; unpack it, or save it as CSV")
    if real not in extension:
        raise ShapeError(f"the contents are those of a {real} file; rename it")
    if start.startswith(b"\x1f\x8b\x08") and not extension.endswith(("gz", ".gii")):
        raise ShapeError("this is a gzip archive; unpack it")
    if start.startswith(b"\xff\xff\xff") and extension in ("", ".surf"):
        raise ShapeError("this FreeSurfer file holds values or quads, not a triangle surface")
    if not extension:
        raise _unknown(path, list(FORMATS))
    return extension


def _unknown(path: Path, extensions: list[str]) -> ShapeError:
    problem = f"unknown extension {path.suffix}" if path.suffix else "no extension"
    return ShapeError(f"{problem}; use one of {', '.join(extensions)}")
