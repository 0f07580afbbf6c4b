"""A finished fit as pictures need it, and `view.npz`, which holds what the other files do not."""

import json
import os
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from register import io
from register.deformation import Transform
from register.deformation.archive import MOST_BYTES
from register.errors import FileError
from register.shapes.shape import Shape

VERSION = 1
PARTS = ("points", "triangles", "segments")
FIGURES = ("displacement", "residual", "log_jacobian")  # the fields that a fit adds


@dataclass(frozen=True, eq=False)
class Outcome:
    """All shapes are in the target's frame.

    Attributes
    ----------
    deformed : each object, with its displacement, residual and log-Jacobian fields
    landmarks : (2, K, D), those of the aligned source and of the target; K may be zero
    command : what reproduces the fit
    """

    report: dict[str, Any]
    transform: Transform
    deformed: list[Shape]
    targets: list[Shape]
    landmarks: np.ndarray
    command: str

    @property
    def aligned(self) -> list[Shape]:
        """The source's objects at time 0."""
        return [
            shape.with_points(shape.points - shape.fields["displacement"][:, : shape.dimension])
            for shape in self.deformed
        ]

    def write_extras(self, path: Path) -> None:
        arrays: dict[str, Any] = {"version": VERSION, "objects": len(self.targets)}
        arrays |= {"landmarks": self.landmarks, "command": self.command}
        for index, target in enumerate(self.targets):
            cells = target.triangles.astype(np.int32), target.segments.astype(np.int32)
            for part, array in zip(PARTS, (target.points, *cells), strict=True):
                arrays[f"target_{part}_{index}"] = array
        np.savez(path, **arrays)

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> "Outcome":
        """Read the folder that `Result.save` wrote."""
        path = Path(folder, "view.npz")
        if not path.is_file():
            raise FileError(f"{folder}: is not the folder of one fit, since it has no view.npz")
        try:
            targets, landmarks, command = _extras(path)
            path = Path(folder, "report.json")
            report = json.loads(path.read_bytes())
            if not {"source", "target", "stages"} <= set(report):
                raise ValueError("it is not the report of a fit")
        except FileError:
            raise
        except Exception as error:  # zipfile and NumPy raise a dozen kinds for damage
            raise FileError(f"{path}: is missing or damaged: {error}") from error
        deformed = [_deformed(Path(folder, name)) for name in deformed_names(len(targets))]
        transform = Transform.load(Path(folder, "transform.npz"))
        return cls(report, transform, deformed, targets, landmarks, command)


def deformed_names(objects: int) -> list[str]:
    return ["deformed.vtk", *(f"deformed_{number}.vtk" for number in range(2, objects + 1))]


def _extras(path: Path) -> tuple[list[Shape], np.ndarray, str]:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
        if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MOST_BYTES:
            raise ValueError("it unpacks to more than 1 GiB")
        if (version := int(stored["version"])) > VERSION:
            raise FileError(f"{path}: format version {version} needs a newer release of register")
        targets = []
        for index in range(int(stored["objects"])):
            points, triangles, segments = (stored[f"target_{part}_{index}"] for part in PARTS)
            targets.append(Shape(points, triangles, segments))
        return targets, stored["landmarks"], str(stored["command"])


def _deformed(path: Path) -> Shape:
    shape = io.read(path)
    for name in FIGURES:
        if name not in shape.fields:
            raise FileError(f"{path}: has lost its point field {name!r}")
    return shape
