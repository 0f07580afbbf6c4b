"""Geodesic regression: the one geodesic that best explains the subjects by their times.

It is a straight line through the atlas's momenta. That is exact for shapes on one geodesic, since
their mean lies on it too, and holds to first order in the scatter about it.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from register.deformation import Transform
from register.deformation.parallel import parallel_transport
from register.errors import OptionError
from register.outputs import write_folder
from register.population import permutation, stored
from register.population.atlases import Atlas
from register.population.fitter import one_or_all
from register.population.folders import json_writer, shape_writers, text_writer
from register.population.metadata import known_values
from register.population.template import Template
from register.population.times import as_number, as_numbers, as_text
from register.view.study_page import regression_page

HEAD, FILE = "regression.json", "regression.npz"
STEADY = 0.8  # the share of the poses' variance that time must explain for them to be predicted
FRAMES = 9  # of the page's slider


@dataclass(frozen=True, eq=False)
class Regression:
    """A geodesic through `baseline`, the shape at the mean time.

    Attributes
    ----------
    momenta : (C, D), per unit of time; for dates, per day
    drift : (4, 4), the logarithm of the pose's change per unit of time, in the unit frame
    times : the earliest, the mean and the latest
    report : the figures of `regression.json`; empty once loaded
    """

    baseline: Template = field(repr=False)
    momenta: Tensor = field(repr=False)
    drift: Tensor = field(repr=False)
    times: tuple[float, float, float]
    dated: bool
    report: dict[str, Any] = field(default_factory=dict, repr=False)

    def transform(self, time: Any) -> Transform:
        """Return the map from the baseline to the shape at a time, observed or not."""
        number, is_date = as_number(time)
        if is_date != self.dated:
            raise OptionError(f"the time must be a {'date' if self.dated else 'number'}: {time}")
        return self._at(number)

    def predict(self, time: Any) -> Any:
        """Return the Shape at a time, or a list of several objects."""
        return one_or_all(list(map(self.transform(time), self.baseline.objects)))

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        at: Iterable[Any] = (),
        force: bool = False,
        pictures: bool = True,
        inputs: Iterable[Path] = (),
    ) -> None:
        """Write the regression, its baseline and page, and `predicted_TIME.vtk` for each time."""
        entries = stored.template_entries(self.baseline) | {
            name: getattr(self, name) for name in ("momenta", "drift", "times", "dated")
        }
        writers = {
            HEAD: json_writer(self.report),
            FILE: lambda path: stored.write(path, **entries),
            **shape_writers("baseline", self.baseline.objects),
        }
        for time in at:
            shapes = map(self.transform(time), self.baseline.objects)
            writers |= shape_writers(f"predicted_{as_text(*as_number(time))}", shapes)
        if pictures and self.report:
            stops = np.linspace(self.times[0], self.times[2], FRAMES)
            shots = [list(map(self._at(stop), self.baseline.objects)) for stop in stops]
            writers["regression.html"] = text_writer(regression_page(shots, self.report))
        write_folder(folder, writers, force=force, inputs=inputs)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Regression":
        """Read `regression.npz`, or the one in a folder."""

        def build(arrays: stored.Arrays) -> Regression:
            baseline = stored.template_from(arrays)
            momenta = stored.numbers(arrays, "momenta", *baseline.control_points.shape)
            drift, times = stored.numbers(arrays, "drift", 4, 4), stored.numbers(arrays, "times", 3)
            return cls(baseline, momenta, drift, tuple(times.tolist()), bool(arrays["dated"]))

        return stored.read(path, FILE, build)

    def _at(self, number: float) -> Transform:
        elapsed, to_user = number - self.times[1], self.baseline.frame.to_user
        pose = to_user @ torch.matrix_exp(elapsed * self.drift) @ to_user.inverse()
        return self.baseline.transform(elapsed * self.momenta, pose)


def regress(atlas: Atlas, times: Any) -> Regression:
    """Fit a geodesic to an atlas's subjects.

    `times` has a number or a date for each subject, in their order or by name; None leaves one out.
    """
    rows, given = known_values(times, atlas.names)
    numbers, dated = as_numbers(given)
    elapsed = torch.from_numpy(numbers - numbers.mean())
    template, momenta = atlas.model.template, atlas.momenta[rows]
    mean, slope = momenta.mean(0), _slope(elapsed, momenta)

    to_mean = template.transform(mean)
    carried = parallel_transport(slope, to_mean.geodesics[0])
    objects = tuple(map(to_mean, template.objects))
    baseline = replace(template, objects=objects, control_points=carried.control_points)
    drift = _drift(elapsed, atlas.poses[rows], template)

    design = permutation.design_of_numbers(numbers)
    share, p_value = permutation.permutation_test(atlas.scores[rows], design)
    misses = atlas.model.scores_of(mean + elapsed[:, None, None] * slope) - atlas.scores[rows]
    span = float(numbers.min()), float(numbers.mean()), float(numbers.max())
    report = {
        "warnings": atlas.report["warnings"],
        "explained": share,
        "p_value": p_value,
        "times": [as_text(time, dated) for time in span],
        "pose_predicted": bool(drift.any()),
        "residuals": {
            atlas.names[row]: float(np.linalg.norm(miss))
            for row, miss in zip(rows, misses, strict=True)
        },
    }
    return Regression(baseline, carried.momenta, drift, span, dated, report)


def _slope(elapsed: Tensor, values: Tensor) -> Tensor:
    return torch.tensordot(elapsed, values, 1) / elapsed.square().sum()


def _drift(elapsed: Tensor, poses: Tensor, template: Template) -> Tensor:
    """Return how the pose moves with time, if it does so steadily, as in one scanner's frame.

    Otherwise poses only tell how each subject happened to lie, and the prediction holds still.
    """
    from scipy.linalg import logm

    to_user, still = template.frame.to_user, torch.zeros_like(poses[0])
    if (poses.det() < 0).any():
        return still
    unit = torch.linalg.solve(to_user, poses @ to_user).numpy()
    logarithms = np.stack([logm(matrix).real for matrix in unit])
    moves = (logarithms * [0.25, 0.25, 0.25, 1]).reshape(len(poses), 1, -1)  # at the RMS radius
    share = permutation.explained(moves, permutation.design_of_numbers(elapsed.numpy()))
    return _slope(elapsed, torch.from_numpy(logarithms)) if share > STEADY else still
