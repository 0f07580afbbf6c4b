"""GIFTI surfaces, through nibabel."""

import base64
import copy
import gzip
import io
import math
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from register.errors import ShapeError
from register.io.columns import numeric, unused_name
from register.io.freesurfer import surface_origin
from register.io.guards import MOST_BYTES, check_bytes, damaged, length_of, parsing
from register.io.precision import fits_float32
from register.shapes.adapters import in_space
from register.shapes.normals import are_unit
from register.shapes.shape import NORMALS, SCANNER, Origin, Shape

_POINTSET, _TRIANGLE, _VECTOR = 1008, 1009, 1007  # NIfTI's intent codes
_SCANNER_SPACE = 1  # NIfTI's code
_GEOMETRY = [[f"VolGeom{row}_{axis}" for axis in "RAS"] for row in "XYZC"]  # FreeSurfer's keys
_MOST_AXES = 6
_BEST_COMPRESSION = 200  # coordinates alone keep a real file far below this


class Document(NamedTuple):
    image: Any  # nibabel's, with its metadata, label table and coordinate systems
    names: dict[int, str]  # the field that each data array became


class DetachedTrianglesError(ShapeError):
    """GIFTI lets triangles refer to vertices stored elsewhere; those can only be counted."""

    def __init__(self, cloud: Shape, triangles: int) -> None:
        super().__init__(f"every triangle uses vertices beyond the file's {len(cloud.points)}")
        self.cloud, self.triangles = cloud, triangles


def read(path: Path) -> Shape:
    from nibabel.gifti import GiftiImage

    with parsing("a GIFTI"):
        content = _expanded(path.read_bytes())
        _check_arrays(content)
        image = GiftiImage.from_bytes(content)
        points, triangles = (
            [array.data for array in image.darrays if array.intent == intent]
            for intent in (_POINTSET, _TRIANGLE)
        )
    if len(points) != 1 or len(triangles) > 1:
        raise ShapeError(f"this GIFTI file has {len(points)} sets of vertices, not one surface")
    cloud = Shape(points[0])
    if triangles and np.size(triangles[0]) and np.min(triangles[0]) >= len(cloud.points):
        raise DetachedTrianglesError(cloud, len(triangles[0]))
    shape = Shape(cloud.points, *triangles)
    fields: dict[str, np.ndarray] = {}
    names = {}
    for i, array in enumerate(image.darrays):
        is_field = np.shape(array.data)[:1] == (len(shape.points),)
        if is_field and array.intent not in (_POINTSET, _TRIANGLE):
            names[i] = unused_name(_name(array), fields)
            fields[names[i]] = array.data
    origin = _origin(image.get_arrays_from_intent(_POINTSET)[0])
    return replace(shape, fields=fields, frame="RAS", extras=Document(image, names), origin=origin)


def write(shape: Shape, path: Path) -> None:
    path.write_bytes(_serialised(shape))


def write_gzipped(shape: Shape, path: Path) -> None:
    path.write_bytes(gzip.compress(_serialised(shape), compresslevel=1, mtime=0))


def _serialised(shape: Shape) -> bytes:
    from nibabel.gifti import GiftiDataArray, GiftiImage

    if shape.kind == "curves":
        raise ShapeError("GIFTI holds no curves; use .vtk, .trk or .tck")
    shape = _agreeing_with_header(shape.in_frame("RAS"))
    points, fields = in_space(shape.points), numeric(shape.fields)
    # The standard has no float64, but nibabel reads it.
    points = points.astype(np.float32) if fits_float32(points) else points

    def array(data: np.ndarray, intent: int, **details: Any) -> Any:
        return GiftiDataArray(data, intent, data.dtype, **details)

    if isinstance(shape.extras, Document):
        image, arrays = copy.copy(shape.extras.image), []
        for i, old in enumerate(image.darrays):
            name = shape.extras.names.get(i)
            if name is None or name in fields:
                data = old.data if name is None else fields.pop(name)
                data = points if old.intent == _POINTSET else data
                arrays.append(array(data, old.intent, coordsys=old.coordsys, meta=old.meta))
    else:
        image, arrays = GiftiImage(), [array(points, _POINTSET)]
        if len(shape.triangles):
            arrays.append(array(shape.triangles.astype(np.int32), _TRIANGLE))
    for name, values in fields.items():
        intent = _VECTOR if values.shape[1:] == (3,) else 0
        arrays.append(array(_storable(values), intent, meta={"Name": name}))
    image.darrays = arrays
    return image.to_xml(mode="force")


def _origin(vertices: Any) -> Origin | None:
    if vertices.coordsys.dataspace == _SCANNER_SPACE:
        return SCANNER
    if not all(key in vertices.meta for row in _GEOMETRY for key in row):
        return None
    return surface_origin([[vertices.meta[key] for key in row] for row in _GEOMETRY])


def _agreeing_with_header(shape: Shape) -> Shape:
    """Give the header the origin from which a moved shape is now measured."""
    if not (isinstance(shape.extras, Document) and shape.origin):
        return shape
    extras = copy.deepcopy(shape.extras)
    (vertices,) = extras.image.get_arrays_from_intent(_POINTSET)
    stated = _origin(vertices)
    if stated in (None, shape.origin) or vertices.coordsys.dataspace == _SCANNER_SPACE:
        return shape.from_origin(stated)
    vertices.meta.update(zip(_GEOMETRY[3], map(repr, shape.origin), strict=True))
    if vertices.coordsys.xformspace == _SCANNER_SPACE:
        vertices.coordsys.xform = np.column_stack([np.eye(4, 3), [*shape.origin, 1]])
    return replace(shape, extras=extras)


def _storable(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    is_whole = values.dtype.kind != "f" and np.array_equal(values, values.astype(np.int32))
    return values.astype(np.int32 if is_whole else np.float32)


def _name(array: Any) -> str:
    from nibabel.nifti1 import intent_codes

    name = array.meta.get("Name", "")
    if array.intent == _VECTOR and (not name or "normal" in name.lower()) and are_unit(array.data):
        return NORMALS
    return name or (str(intent_codes.label[array.intent]) if array.intent else "values")


def _expanded(content: bytes) -> bytes:
    if not content.startswith(b"\x1f\x8b"):
        return content
    most = min(_BEST_COMPRESSION * len(content), MOST_BYTES)
    if length_of(gzip.open(io.BytesIO(content)), most) > most:  # noqa: SIM115
        raise ShapeError(f"it expands past the limit of {most:,} bytes for a file of its size")
    return gzip.decompress(content)


def _check_arrays(content: bytes) -> None:
    """nibabel would expand a compressed array without limit."""
    total = 0
    for array in ElementTree.fromstring(content).iter("DataArray"):
        encoding = array.get("Encoding", "").lower()
        if "ext" in encoding:
            raise ShapeError("the data is in another file; save the surface as one .gii file")
        if int(array.get("Dimensionality", 0)) > _MOST_AXES:
            raise damaged("a GIFTI", "an array has too many dimensions")
        count = math.prod(int(size) for name, size in array.items() if name[3:].isdecimal())
        total += 4 * abs(count)
        check_bytes(total)
        for data in array.iter("Data") if "gz" in encoding else ():
            stream, most = zlib.decompressobj(), 8 * abs(count) + 1
            if len(stream.decompress(base64.b64decode(data.text or ""), most)) == most:
                raise ShapeError("an array expands to more values than it declares")
