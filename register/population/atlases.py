"""An atlas: a mean shape, and every subject as a deformation of it."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from register.deformation import Transform
from register.errors import OptionError
from register.outputs import write_folder
from register.population import stored
from register.population.fitter import one_or_all
from register.population.folders import Writers, json_writer, shape_writers, text_writer
from register.population.model import FILE, ShapeModel
from register.population.tables import write_table
from register.population.template import Place
from register.view.study_page import MODE_STOPS, Modes, atlas_page

SHOWN_MODES = 5
HEAD, MOMENTA, PAGE = "atlas.json", "momenta.npz", "atlas.html"
FILES = (HEAD, FILE, MOMENTA, PAGE, "template.vtk", "scores.csv", "modes.csv", "subjects.csv")
COLUMNS = ("name", "distance_percent", "scale", "mirrored", "jacobian_min", "warnings")


@dataclass(frozen=True, eq=False)
class Atlas:
    """The result of `atlas`. Arrays have a row for each of the `names`.

    Attributes
    ----------
    model : the template and its modes
    momenta : (N, C, D), on the template's control points
    poses : (N, 4, 4), from the template's coordinates to each subject's, in the template's frame
    report : the figures of `atlas.json`
    """

    model: ShapeModel = field(repr=False)
    names: tuple[str, ...]
    momenta: Tensor = field(repr=False)
    poses: Tensor = field(repr=False)
    report: dict[str, Any] = field(repr=False)

    @property
    def template(self) -> Any:
        """The mean Shape, or a list of several objects."""
        return one_or_all(self.model.template.objects)

    @cached_property
    def scores(self) -> np.ndarray:
        """(N, M) coordinates along the modes."""
        return self.model.scores_of(self.momenta)

    def transform(self, name: str) -> Transform:
        """Return the map from the template onto a subject."""
        if name not in self.names:
            raise OptionError(f"the atlas has no subject {name!r}")
        row = self.names.index(name)
        figures = self.report["subjects"][row]
        place = Place(figures["frame"], figures["origin"] and tuple(figures["origin"]))
        return self.model.template.transform(
            self.momenta[row], self.poses[row], figures["time_steps"], place
        )

    def deformed(self, name: str) -> Any:
        """Return a subject with the template's vertices, where that subject lies."""
        return one_or_all(list(map(self.transform(name), self.model.template.objects)))

    @cached_property
    def shown_modes(self) -> Modes:
        """The leading modes, with the template shot along each of them."""
        model, shots = self.model, []
        with suppress(OptionError):  # a wild outlier's mode may be beyond any flow's reach
            for score in np.diag(model.deviations[:SHOWN_MODES]):
                shots += [[model.template.shapes(model.momenta_of(s * score)) for s in MODE_STOPS]]
        return Modes(model.template.objects, shots, model.explained, self.names, self.scores)

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        force: bool = False,
        pictures: bool = True,
        inputs: Iterable[Path] = (),
    ) -> None:
        """Write all but the subjects' own folders, which `atlas` writes as it fits them."""
        model, subjects = self.model, self.report["subjects"]
        modes = [f"mode_{number}" for number in range(1, len(model.modes) + 1)]
        tables = {
            "scores.csv": (["name", *modes], zip(self.names, *self.scores.T.tolist(), strict=True)),
            "modes.csv": (
                ["mode", "standard_deviation", "explained"],
                zip(modes, model.deviations.tolist(), model.explained.tolist(), strict=True),
            ),
            "subjects.csv": (COLUMNS, (map(figures.get, COLUMNS) for figures in subjects)),
        }
        arrays = {name: getattr(self, name) for name in ("names", "momenta", "poses")}
        writers: Writers = {
            HEAD: json_writer(self.report),
            FILE: model.save,
            MOMENTA: partial(stored.write, **arrays),
            **shape_writers("template", model.template.objects),
        }
        for name, (header, rows) in tables.items():
            writers[name] = partial(write_table, header=header, rows=rows)
        for mode, (low, *_, high) in zip(modes, self.shown_modes.shots, strict=False):
            writers |= shape_writers(f"{mode}_minus", low) | shape_writers(f"{mode}_plus", high)
        if pictures:
            writers[PAGE] = text_writer(atlas_page(self.shown_modes, self.report))
        write_folder(folder, writers, force=force, inputs=inputs)

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> "Atlas":
        model = ShapeModel.load(Path(folder, FILE))

        def build(arrays: stored.Arrays) -> Atlas:
            names = tuple(map(str, arrays["names"]))
            momenta = stored.numbers(arrays, "momenta", len(names), *model.mean.shape)
            poses = stored.numbers(arrays, "poses", len(names), 4, 4)
            return cls(model, names, momenta, poses, report)

        report = stored.read_json(Path(folder, HEAD))
        return stored.read(folder, MOMENTA, build)
