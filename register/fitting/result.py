"""What a fit gives back, and how it is stored."""

import json
import os
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from register import io
from register.deformation import Transform
from register.fitting.report import Fitted
from register.outputs import write_folder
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
    _fitted: Fitted = field(repr=False)

    def save(
        self, folder: str | os.PathLike[str], *, force: bool = False, pictures: bool = True
    ) -> None:
        """Write `deformed.vtk`, `transform.npz` and `report.json`; replace them only if forced."""
        text = json.dumps(self.report, indent=2) + "\n"
        writers = [lambda path: path.write_text(text, encoding="utf-8"), self.transform.save]
        writers += [partial(io.write, shape) for shape in reversed(self.shapes)]
        names = [path.name for path in output_paths(folder, len(self.shapes))]
        write_folder(folder, dict(zip(names, writers, strict=True)), force=force)


def output_paths(folder: str | os.PathLike[str], objects: int) -> list[Path]:
    """Return the files that a result consists of, the last to appear first."""
    others = [f"deformed_{number}.vtk" for number in range(objects, 1, -1)]
    return [Path(folder, n) for n in ("report.json", "transform.npz", *others, "deformed.vtk")]
