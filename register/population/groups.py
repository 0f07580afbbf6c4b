"""Do groups of subjects differ in shape, and where?"""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from register import engine
from register.errors import OptionError
from register.io.table_numbers import is_number
from register.outputs import write_folder
from register.population import permutation
from register.population.atlases import Atlas
from register.population.folders import json_writer, shape_writers, text_writer
from register.population.metadata import known_values
from register.population.template import Template
from register.shapes.adapters import in_space
from register.shapes.shape import Shape
from register.view.study_page import groups_page

MOST_CODES = 8  # a column of numbers with more values than this is a measurement
WATCHED = 5000  # vertices; velocities are smooth, so these reach the largest effect of all
HEAD = "groups.json"


@dataclass(frozen=True, eq=False)
class Comparison:
    """The result of `compare`.

    Attributes
    ----------
    report : `p_value`, the share of the variance that is `explained`, and the size of the `groups`
    shapes : the template's objects, with the fields `explained`, `p_value` and, for two groups,
        `difference`. These p-values are corrected for testing every vertex.
    labels : each subject's group, as on the page
    """

    report: dict[str, Any]
    shapes: list[Shape] = field(repr=False)
    labels: list[str] = field(repr=False)
    _atlas: Atlas = field(repr=False)

    @property
    def p_value(self) -> float:
        return self.report["p_value"]

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        force: bool = False,
        pictures: bool = True,
        inputs: Iterable[Path] = (),
    ) -> None:
        """Write `groups.json`, `groups.vtk` and `groups.html`."""
        writers = {HEAD: json_writer(self.report)}
        writers |= shape_writers("groups", self.shapes)
        if pictures:
            modes = self._atlas.shown_modes._replace(objects=self.shapes)
            writers["groups.html"] = text_writer(groups_page(modes, self.labels, self.report))
        write_folder(folder, writers, force=force, inputs=inputs)


def compare(
    atlas: Atlas, groups: Any, *, permutations: int = permutation.PERMUTATIONS, seed: int = 0
) -> Comparison:
    """Test whether groups differ, by shuffling the subjects, who must be independent.

    `groups` has a label for each subject, in their order or by name; None leaves one out.
    Numbers that are not a few repeated codes are tested for a straight-line trend.
    """
    rows, values = known_values(groups, atlas.names)
    is_varied = len(set(values)) > max(2, min(MOST_CODES, len(rows) / 2))
    words = [value for value in values if not is_number(str(value))]
    if is_varied and 0 < len(words) < len(values) / 2:
        raise OptionError(f"{words[0]!r} stands among numbers; mend it, or leave it empty")
    if is_trend := is_varied and all(isinstance(value, Real) for value in values):
        numbers = np.array(values, dtype=float)
        design, named = permutation.design_of_numbers(numbers), _quarters(numbers)
    else:
        named = [f"{value:.15g}" if isinstance(value, float) else str(value) for value in values]
        design = permutation.design_of_groups(named)
    share, p_value = permutation.permutation_test(atlas.scores[rows], design, permutations, seed)

    template, momenta = atlas.model.template, atlas.momenta[rows]
    watched = _velocities(template, momenta, template.some_vertices(WATCHED))
    chance = permutation.by_chance(watched, design, permutations, seed)
    counts = dict(sorted(Counter(named).items()))
    shapes = []
    for shape in template.objects:
        points = template.frame.of(shape.points)
        pieces = (_velocities(template, momenta, piece) for piece in points.split(WATCHED))
        local = np.concatenate([permutation.explained(piece, design) for piece in pieces])
        fields = {"explained": local, "p_value": permutation.p_values(local, chance)}
        if len(counts) == 2 and not is_trend:
            first, second = (momenta[[n == group for n in named]].mean(0) for group in counts)
            (difference,) = _velocities(template, (second - first)[None], points)
            fields["difference"] = in_space(difference) * template.frame.size
        shapes.append(replace(shape, fields=fields))

    labels = dict(zip(rows, named, strict=True))
    report = {
        "warnings": atlas.report["warnings"],
        "test": "trend" if is_trend else "groups",
        "p_value": p_value,
        "explained": share,
        "permutations": permutations,
        "groups": None if is_trend else counts,
        "left_out": [name for row, name in enumerate(atlas.names) if row not in labels],
    }
    return Comparison(report, shapes, [labels.get(k, "?") for k in range(len(atlas.names))], atlas)


def _velocities(template: Template, momenta: Tensor, points: Tensor) -> np.ndarray:
    """Return how fast each of (N, C, D) momenta starts to move (V, D) points, (N, V, D)."""
    across = momenta.permute(1, 0, 2).flatten(1)
    velocities = engine.kernel_sum(
        template.kernel, points.contiguous(), template.control_points, across.contiguous()
    )
    return torch.stack(velocities.split(points.shape[1], dim=1)).numpy()


def _quarters(numbers: np.ndarray) -> list[str]:
    edges = np.quantile(numbers, np.linspace(0, 1, 5))
    return [f"{edges[k]:.4g} to {edges[k + 1]:.4g}" for k in edges[1:-1].searchsorted(numbers)]
