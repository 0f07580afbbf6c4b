"""The Sinkhorn divergence as a loss."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from register.errors import ConvergenceWarning, OptionError, ShapeError
from register.losses.divergence import Divergence, Potentials, divergence
from register.losses.matching import Level, Matcher, Objective, Samples, lifted
from register.losses.pulls import TransportPulls, closest_point_pulls
from register.losses.term import DEFAULT_BLUR, Term, as_measures, in_frame, precision, resolve
from register.losses.transport import Problem
from register.shapes.lengths import Length, in_units
from register.shapes.measure import Measure

MASS_MISMATCH = 1e-3  # balanced transport treats a smaller relative difference as rounding


@dataclass
class Sinkhorn(Term):
    """The debiased Sinkhorn divergence, for the cost |x − y|^p / p.

    Parameters
    ----------
    blur : ε = blur^p. In the data's units, or relative to its size; "5%" by default.
    p : 1 or 2
    reach : if given, the marginals are not imposed but penalised by ρ KL, with ρ = reach^p
    tolerance : the share of the mass that the plan may misplace
        By default 1e-3 for float32 points and 1e-5 for float64.
    max_iterations : at the final blur

    Examples
    --------
    >>> x, y = torch.tensor([[0.0, 0.0]]), torch.tensor([[3.0, 4.0]])
    >>> Sinkhorn(blur=0.1)(x, y)
    tensor(12.5000)
    """

    blur: Length | None = None
    p: int = 2
    reach: Length | None = None
    tolerance: float | None = None
    max_iterations: int = 5000

    def __post_init__(self) -> None:
        for name, length in ("blur", self.blur), ("reach", self.reach):
            if length is not None:
                in_units(length, 1.0, name)
        if self.p not in (1, 2):
            raise OptionError(f"p must be 1 or 2, not {self.p}")
        if self.tolerance is not None and not self.tolerance > 0:
            raise OptionError(f"tolerance must be positive, not {self.tolerance}")
        if not (isinstance(self.max_iterations, int) and self.max_iterations >= 0):
            raise OptionError(f"max_iterations must be a count, not {self.max_iterations}")

    def compare(self, source: Measure, target: Measure) -> Tensor:
        result = self.solve(source, target)
        if not result.converged:
            message = f"Sinkhorn stopped at a residual of {result.residual:.1e}; try a larger blur"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return result.value

    def solve(
        self, x: Any, y: Any, a: Any = None, b: Any = None, *, start: Divergence | None = None
    ) -> Divergence:
        """Return the divergence with its convergence, starting from an earlier one if given."""
        source, target = as_measures(x, y, a, b)
        blur = resolve(self.blur or DEFAULT_BLUR, source, target)
        reach = resolve(self.reach or math.inf, source, target)
        a, b = source.weights.double(), target.weights.double()
        if reach == math.inf:
            a, b = _balanced(a, b)
        x, y = in_frame(source, target, blur)  # where ε = 1
        problem, epsilon = Problem(x, a, y, b, 1.0, (reach / blur) ** self.p, self.p), blur**self.p
        warm = Potentials(*(g / epsilon for g in start.potentials)) if start else None
        if warm and (warm.source.shape, warm.target.shape) != (a.shape, b.shape):
            raise ShapeError("a warm start must come from the same numbers of points")
        dtype = precision(source, target)
        tolerance = self.tolerance or (1e-5 if dtype is torch.float64 else 1e-3)
        result = divergence(problem, tolerance, self.max_iterations, warm)
        return replace(
            result,
            value=(result.value * epsilon).to(dtype),
            potentials=Potentials(*(g * epsilon for g in result.potentials)),
        )

    def matcher(self) -> Matcher:
        transport_pulls = TransportPulls()
        latest: Divergence | None = None

        def match(source: Samples, target: Samples, level: Level) -> Objective:
            blur = level.scaled(self.blur, level.blur)
            if not level.plain and self.p == 2:  # the quadratic model holds for this cost alone
                if level.exact and self.reach is None:
                    return closest_point_pulls(source, target, level)
                reach = level.scaled(self.reach, level.reach)
                return transport_pulls(source, target, replace(level, blur=blur, reach=reach))

            plain = replace(self, blur=blur, reach=self.reach and level.scaled(self.reach, 0.0))
            y, b = lifted(target.measure, blur), target.measure.weights

            def objective(moved: Measure) -> Tensor:
                nonlocal latest
                latest = plain.solve(lifted(moved, blur), y, moved.weights, b, start=latest)
                return latest.value * blur ** (2 - self.p)

            return objective

        return match


def _balanced(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    ratio = b.sum() / a.sum()
    if abs(ratio - 1) > MASS_MISMATCH:
        raise ShapeError(
            f"the masses differ ({a.sum():.6g} and {b.sum():.6g}): normalise them, or give a reach"
        )
    return a * ratio.sqrt(), b / ratio.sqrt()
