"""What a fit gives back, and how it is stored."""

import json
import os
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from register import io
from register.atomic import creating, replacing
from register.deformation import Transform
from register.errors import FileError
from register.shapes.shape import Shape


@dataclass(frozen=True, eq=False)
class Result:
    """A finished fit.

    Attributes
    ----------
    deformed : the moved source, as the kind of object that was given; a Shape for a path
    transform : the map itself, for any other points
    report : the figures of `report.json`
    shapes : each deformed object as a Shape, with displacement, residual and log-Jacobian fields
    """

    deformed: Any
    transform: Transform = field(repr=False)
    report: dict[str, Any] = field(repr=False)
    shapes: list[Shape] = field(repr=False)

    def save(self, folder: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write `deformed.vtk`, `transform.npz` and `report.json`; replace them only if forced."""
        paths = output_paths(folder, len(self.shapes))
        check_writable(paths, force=force)
        with ExitStack() as stack:  # nothing is replaced until everything is written
            stack.enter_context(creating(Path(folder)))
            report, transform, *shapes = (stack.enter_context(replacing(path)) for path in paths)
            for shape, path in zip(self.shapes, reversed(shapes), strict=True):
                io.write(shape, path)
            self.transform.save(transform)
            report.write_text(json.dumps(self.report, indent=2) + "\n", encoding="utf-8")


def output_paths(folder: str | os.PathLike[str], objects: int) -> list[Path]:
    """Return the files that a result consists of, the last to appear first."""
    others = [f"deformed_{number}.vtk" for number in range(objects, 1, -1)]
    return [Path(folder, n) for n in ("report.json", "transform.npz", *others, "deformed.vtk")]


def check_writable(paths: list[Path], *, force: bool) -> None:
    """Make sure that the files of one folder can be written, and that doing so loses nothing."""
    folder = paths[0].parent
    existing = next(filter(os.path.exists, [folder, *folder.absolute().parents]))
    if not existing.is_dir():
        raise FileError(f"{folder}: cannot be a folder, since {existing} is a file")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise FileError(f"{folder}: cannot be written: permission denied")
    for path in filter(os.path.exists, paths):
        if path.is_dir():
            raise FileError(f"{path}: is a folder, and cannot be replaced")
        if not force:
            raise FileError(f"{path}: already exists; choose another folder, or use --force")
