"""TrackVis TRK and MRtrix TCK streamlines, through nibabel, in world millimetres."""

import io
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from register.errors import ShapeError
from register.io.columns import numeric
from register.io.guards import check_claim, parsing
from register.io.precision import require_float32
from register.shapes.adapters import in_space
from register.shapes.shape import Shape

_MOST_TRK_FIELDS, _LONGEST_TRK_NAME = 10, 20


class TrkHeader(NamedTuple):
    header: dict[str, Any]
    properties: dict[str, np.ndarray]  # with a row for each streamline


class TckHeader(NamedTuple):
    lines: list[bytes]


def read_trk(path: Path) -> Shape:
    from nibabel.streamlines import TrkFile

    content = path.read_bytes()
    with parsing("a TRK"):
        file = TrkFile.load(io.BytesIO(content))
    declared = np.frombuffer(content, file.header["endianness"] + "i4", 1, 988)[0]
    check_claim(int(declared), "streamlines", file.header["nb_streamlines"])
    return _shape(file, TrkHeader(file.header, dict(file.tractogram.data_per_streamline)))


def read_tck(path: Path) -> Shape:
    from nibabel.streamlines import TckFile

    content = path.read_bytes()
    with parsing("a TCK"):
        file = TckFile.load(io.BytesIO(content))
    lines = content.partition(b"\nEND")[0].split(b"\n")[1:]
    kept = [line for line in lines if not re.match(rb"(count|datatype|file)\s*:", line)]
    return _shape(file, TckHeader(kept))


def write_trk(shape: Shape, path: Path) -> None:
    from nibabel.streamlines import Tractogram, TrkFile

    shape = shape.in_frame("RAS")
    points, breaks = _points_and_breaks(shape, "TRK")
    kept = shape.extras if isinstance(shape.extras, TrkHeader) else _header_around(points)
    fields = {name: v.reshape(len(v), -1) for name, v in numeric(shape.fields).items()}
    names = [name for name, values in fields.items() if _fits(name, values.shape[1])]
    scalars = {name: np.split(fields[name], breaks) for name in names[:_MOST_TRK_FIELDS]}
    lines = Tractogram(np.split(points, breaks), kept.properties, scalars, np.eye(4))
    with path.open("wb") as file:
        TrkFile(lines, kept.header).save(file)


def write_tck(shape: Shape, path: Path) -> None:
    """Written here because nibabel refuses a header with a colon in it, as in a command."""
    points, breaks = _points_and_breaks(shape.in_frame("RAS"), "TCK")
    lines = [b"mrtrix tracks", b"count: %d" % (len(breaks) + 1), b"datatype: Float32LE"]
    lines += shape.extras.lines if isinstance(shape.extras, TckHeader) else []
    start, end = b"\n".join(lines), b"\nfile: . %010d\nEND\n"
    rows = np.insert(points, np.append(breaks, len(points)), np.nan, axis=0)
    data = np.vstack([rows, np.full(3, np.inf)]).astype("<f4").tobytes()
    path.write_bytes(start + end % (len(start) + len(end % 0)) + data)


def _shape(file: Any, extras: Any) -> Shape:
    points = file.streamlines.get_data()
    ends = np.cumsum(list(map(len, file.streamlines)), dtype=np.int64)
    starts = np.delete(np.arange(len(points)), ends - 1)
    fields = {}
    for name, sequence in file.tractogram.data_per_point.items():
        values = sequence.get_data()
        fields[name] = values[:, 0] if values.shape[1] == 1 else values
    segments = np.column_stack([starts, starts + 1])
    return Shape(points, segments=segments, fields=fields, frame="RAS", extras=extras)


def _points_and_breaks(shape: Shape, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the points, and those other than the first at which a streamline starts."""
    if shape.kind != "curves" and not isinstance(shape.extras, TrkHeader | TckHeader):
        raise ShapeError(f"{kind} holds only curves, not {shape.kind}; use .vtk")
    if (np.abs(np.diff(shape.segments)) != 1).any():
        raise ShapeError(f"{kind} holds only open curves with their vertices in order; use .vtk")
    points = in_space(shape.points)
    require_float32(points, kind)
    continues = np.zeros(len(points), bool)
    continues[shape.segments.max(axis=1)] = True
    return points, np.flatnonzero(~continues)[1:]


def _header_around(points: np.ndarray) -> TrkHeader:
    """Describe a grid that holds the points, since viewers drop streamlines that leave it."""
    step = max(1.0, np.ptp(points, axis=0).max() / 1000)
    affine = np.diag([step, step, step, 1])
    affine[:3, 3] = np.floor(points.min(axis=0))
    sizes = np.ceil((points.max(axis=0) - affine[:3, 3]) / step) + 1
    header = {"voxel_to_rasmm": affine, "voxel_sizes": [step] * 3, "dimensions": sizes}
    return TrkHeader(header | {"voxel_order": "RAS"}, {})


def _fits(name: str, components: int) -> bool:
    stored = name if components == 1 else f"{name}\0{components}"
    return 0 < len(stored) <= _LONGEST_TRK_NAME and max(map(ord, stored)) < 256
