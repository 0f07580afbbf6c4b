"""What a fit gives back, and how it is stored and shown.

The modules that draw are imported only by the methods that do.
"""

import html
import importlib
import json
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from register import io
from register.deformation import Transform
from register.fitting.command import command_of, input_names
from register.fitting.outcome import Outcome, deformed_names
from register.fitting.report import Fitted
from register.outputs import write_folder
from register.paths import file_of
from register.shapes.adapters import in_space
from register.shapes.shape import Shape


@dataclass(frozen=True, eq=False)
class Result:
    """A finished fit. In a notebook, it shows its report.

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
        """Write the files of `output_paths`, and replace an earlier result only if forced.

        Without `pictures` there is no `report.html`. If that cannot be drawn, the rest is still
        written, and a warning says why.
        """
        text = json.dumps(self.report, indent=2) + "\n"
        writers: list[Callable[[Path], object]] = [partial(_write_text, text), self.transform.save]
        writers += [self._outcome.write_extras]
        writers += [partial(io.write, shape) for shape in self.shapes]
        fault = None
        try:
            writers += [partial(_write_text, self._page())] if pictures else []
        except Exception as error:  # no fault in a picture is worth a finished fit
            fault, pictures = error, False
        names = [path.name for path in output_paths(folder, len(self.shapes), pictures=pictures)]
        read = map(file_of, [*input_names(self.report), *self.report.get("landmarks", ())])
        write_folder(folder, dict(zip(names, writers, strict=True)), force=force, inputs=[*read])
        if fault:  # only now, since warnings can be set to raise
            warnings.warn(f"report.html could not be drawn: {fault!r}", stacklevel=2)

    def plot(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        colour: str = "residual",
        layers: Sequence[str] = (),
        turn: tuple[float, float] = (0, 0),
        force: bool = False,
    ) -> None:
        """Show the fit in a window or, in a notebook, below the cell; or write it to a file.

        Parameters
        ----------
        path : a .png figure, a .gif of the flow, a .pvd series for ParaView, or an .html report
        colour : residual, displacement, log-jacobian, correspondence, or a field of the source
        layers : any of grid, momenta and transport, to draw as well
        turn : degrees by which to swing the shapes to the right, and then up
        force : replace an existing file
        """
        from register.fitting.drawing.report_page import report_page
        from register.fitting.drawing.showing import show
        from register.fitting.drawing.staging import Look

        look = Look(colour, [layers] if isinstance(layers, str) else layers, turn)
        if path is None and "ipykernel" in sys.modules:
            framed = _framed(report_page(self._outcome, look))
            importlib.import_module("IPython.display").display_html(framed, raw=True)
        else:
            show(self._outcome, path, look, force=force)

    def _repr_html_(self) -> str:
        return _framed(self._page())

    def _page(self) -> str:
        from register.fitting.drawing.report_page import report_page

        return report_page(self._outcome)

    @property
    def _outcome(self) -> Outcome:
        fitted, pair, marks = self._fitted, self._fitted.pair, np.empty((2, 0, 3))
        if pair.source.landmarks is not None and pair.target.landmarks is not None:
            both = [
                in_space(x.double().numpy()) for x in (pair.source.landmarks, pair.target.landmarks)
            ]
            marks = pair.frame.centre.numpy() + pair.frame.size * np.array(both)
        command = command_of(fitted, self.report)
        return Outcome(self.report, self.transform, self.shapes, fitted.targets, marks, command)


def output_paths(
    folder: str | os.PathLike[str], objects: int, *, pictures: bool = True
) -> list[Path]:
    """Return the files that a result consists of. The first is its head."""
    names = ["report.json", "transform.npz", "view.npz", *deformed_names(objects)]
    return [Path(folder, name) for name in names + ["report.html"] * pictures]


def _write_text(text: str, path: Path) -> None:
    path.write_text(text, encoding="utf-8")


def _framed(page: str) -> str:
    """Keep a page's styles and scripts apart from those of a notebook."""
    style = "width: 100%; height: 720px; border: 0"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe>'
