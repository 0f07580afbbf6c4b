"""Principal geodesic analysis: the modes of variation of momenta, in the kernel's metric."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from register.deformation import Transform
from register.errors import OptionError
from register.fitting import Result
from register.losses import Loss
from register.population import stored
from register.population.fitter import Fitter, one_or_all
from register.population.projection import fit_scores
from register.population.subjects import Subject, objects_of
from register.population.template import Template

FILE = "model.npz"
NEGLIGIBLE = 1e-6  # a standard deviation, over the size, that is only rounding


@dataclass(frozen=True, eq=False)
class ShapeModel:
    """A template and the ways in which subjects differ from it.

    Scores are lengths in the template's units: the distance between two rows of scores is the
    kernel norm of the difference between their momenta.

    Attributes
    ----------
    mean : (C, D), the subjects' mean momenta
    modes : (M, C, D), momenta that are orthonormal in the kernel's metric, largest variance first
    deviations : (M,), the standard deviation of each score
    """

    template: Template
    mean: Tensor
    modes: Tensor
    deviations: np.ndarray

    @classmethod
    def of(cls, template: Template, momenta: Tensor) -> "ShapeModel":
        """Analyse (N, C, D) momenta."""
        mean = momenta.mean(0)
        values, vectors = torch.linalg.eigh(template.kernel_matrix)
        root = (vectors * values.clamp(min=0).sqrt()).T  # |root p|² = pᵀKp
        u, lengths, _ = torch.linalg.svd((root @ (momenta - mean)).flatten(1), full_matrices=False)
        deviations = lengths / (len(momenta) - 1) ** 0.5
        u *= u.gather(0, u.abs().argmax(0)[None]).sign()  # the most extreme subject is positive
        kept = deviations > NEGLIGIBLE
        modes = torch.tensordot((u / lengths).T[kept], momenta - mean, 1)
        return cls(template, mean, modes, deviations[kept].numpy() * template.frame.size)

    @property
    def explained(self) -> np.ndarray:
        """Each mode's share of the variance."""
        return self.deviations**2 / (self.deviations**2).sum()

    def scores_of(self, momenta: Tensor) -> np.ndarray:
        """Return the (…, M) scores of (…, C, D) momenta."""
        velocities = self.template.kernel_matrix @ self.modes
        scores = (momenta - self.mean).flatten(-2) @ velocities.flatten(1).T
        return scores.numpy() * self.template.frame.size

    def momenta_of(self, scores: Any) -> Tensor:
        """Return the momenta with these leading scores, and zero for the rest."""
        given = np.array(scores, dtype=np.float64, ndmin=1)
        if given.ndim != 1 or len(given) > len(self.modes):
            raise OptionError(f"give one score for each of at most {len(self.modes)} modes")
        lengths = torch.from_numpy(given) / self.template.frame.size
        return self.mean + torch.tensordot(lengths, self.modes[: len(given)], 1)

    def transform(self, scores: Any = ()) -> Transform:
        """Return the map from the template to the shape with these leading scores."""
        return self.template.transform(self.momenta_of(scores))

    def generate(self, scores: Any = ()) -> Any:
        """Return the Shape with these leading scores, or a list of several objects."""
        return one_or_all(self.template.shapes(self.momenta_of(scores)))

    def random_scores(self, seed: int | None = None) -> np.ndarray:
        """Draw scores from a Gaussian with the subjects' variances."""
        return np.random.default_rng(seed).normal(0, self.deviations)

    def fit(self, shape: Any, loss: str | Loss = "sinkhorn", **options: Any) -> Result:
        """Find the pose and scores that best match a shape, or a part of one with `partial=True`.

        The result is that of a pair, and its report also has `scores`.
        """
        fitter, template = Fitter.of(loss, options), self.template
        spreads = torch.from_numpy(self.deviations) / template.frame.size
        subject = Subject("", objects_of(shape))
        with fitter.computing():
            result = fit_scores(fitter, template, subject.load(), self.mean, self.modes, spreads)
        momenta = template.momenta_of(result.transform.geodesics[0], result.transform.alignment)
        result.report["scores"] = self.scores_of(momenta).tolist()
        return subject.credited(result, "register project, with the parameters below")

    def save(self, path: str | os.PathLike[str]) -> None:
        entries = stored.template_entries(self.template)
        stored.write(path, mean=self.mean, modes=self.modes, deviations=self.deviations, **entries)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "ShapeModel":
        """Read `model.npz`, or the one in an atlas's folder."""

        def build(arrays: stored.Arrays) -> ShapeModel:
            template = stored.template_from(arrays)
            shape = template.control_points.shape
            deviations = stored.numbers(arrays, "deviations", -1, positive=True).numpy()
            modes = stored.numbers(arrays, "modes", len(deviations), *shape)
            return cls(template, stored.numbers(arrays, "mean", *shape), modes, deviations)

        return stored.read(path, FILE, build)
