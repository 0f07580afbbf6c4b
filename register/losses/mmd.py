"""Kernel norms ½ ‖α − β‖²: Gaussian MMD, energy distance, currents and varifolds."""

from dataclasses import dataclass

import torch
from torch import Tensor

from register import engine
from register.engine import half_square, inner
from register.errors import ShapeError
from register.losses.matching import Level, Matcher, Objective, Samples, lifted
from register.losses.term import DEFAULT_BLUR, Term, in_frame, precision, resolve
from register.shapes.lengths import Length, in_units
from register.shapes.measure import Measure

WIDTH_PER_BLUR = 2.0  # in a fit; a Gaussian does not feel beyond its width as transport does
RESOLVED = 1e-3  # the share of its terms below which a float32 difference has too few digits
ROUNDING = 1e-9  # and below which a negative one is zero; the energy of unequal masses can be less


class KernelNorm(Term):
    """½ Σ_ij k(z_i, z_j) w_i·w_j over both measures, with the target's charges w negated."""

    degree = 0  # the kernel has the units of a length to this power

    def kernel(self, width: float) -> engine.Kernel:
        return engine.gaussian(width)

    def charges(self, measure: Measure) -> Tensor:
        """Return the vector that each point carries, (N, E)."""
        return measure.weights[:, None]

    def curvature(self, width: float, target_norm: float) -> float:
        """Estimate the second derivative of the loss when the source is moved off the target."""
        return target_norm / (2 * width**2)

    def compare(self, source: Measure, target: Measure) -> Tensor:
        width = resolve(self.blur or DEFAULT_BLUR, source, target)
        x, y = in_frame(source, target, width)
        parts = x, self.charges(source), y, self.charges(target)
        kernel, dtype = self.kernel(1.0), precision(source, target)
        working = torch.promote_types(dtype, torch.float32)
        value, own = _half_square_gap(kernel, *(part.to(working) for part in parts))
        if working is torch.float32 and not value.abs() > RESOLVED * own.abs():
            value, own = _half_square_gap(kernel, *(part.double() for part in parts))
        if -ROUNDING * own.abs() < value < 0:
            value = value - value.detach()
        return (value * width**self.degree).to(dtype)

    def matcher(self) -> Matcher:
        def match(source: Samples, target: Samples, level: Level) -> Objective:
            # Below the samples' spacing, the kernel would see them and not the shape.
            spacing = max(source.pooling.radius, target.pooling.radius)
            width = level.scaled(self.blur, max(WIDTH_PER_BLUR * level.blur, spacing))
            kernel, blur = self.kernel(width), width / WIDTH_PER_BLUR
            y, b = lifted(target.measure, blur), self.charges(target.measure)
            constant = half_square(kernel, y, b)
            curvature = self.curvature(width, 2 * float(constant))

            def objective(moved: Measure) -> Tensor:
                x, a = lifted(moved, blur), self.charges(moved)
                return (
                    half_square(kernel, x, a) - inner(kernel, x, a, y, b) + constant
                ) / curvature

            return objective

        return match


@dataclass
class MMD(KernelNorm):
    """Maximum mean discrepancy for the kernel exp(−d² / 2 blur²); `blur` is "5%" by default."""

    blur: Length | None = None

    def __post_init__(self) -> None:
        if self.blur is not None:
            in_units(self.blur, 1.0, "blur")


@dataclass
class Energy(KernelNorm):
    """The energy distance: MMD for the kernel −|x − y|. It is a distance for equal masses."""

    degree = 1

    def kernel(self, width: float) -> engine.Kernel:
        return engine.power(1, -1.0)

    def curvature(self, width: float, target_norm: float) -> float:
        return 0.03 / width  # the loss grows like the gap itself, and gaps are about a width


class Currents(MMD):
    """MMD between mass times direction, so that opposite orientations cancel."""

    oriented = True

    def charges(self, measure: Measure) -> Tensor:
        if measure.directions is None:
            name = type(self).__name__.lower()
            raise ShapeError(f"the {name} loss needs curves, or surfaces in 3-D, on both sides")
        return measure.weights[:, None] * measure.directions


class Varifold(Currents):
    """MMD weighted by (n·n′)², which sees directions but not their signs."""

    def charges(self, measure: Measure) -> Tensor:
        vectors = super().charges(measure)
        assert measure.directions is not None
        return (vectors[:, :, None] * measure.directions[:, None, :]).flatten(1)


def _half_square_gap(
    kernel: engine.Kernel, x: Tensor, a: Tensor, y: Tensor, b: Tensor
) -> tuple[Tensor, Tensor]:
    """Return ½ ‖α − β‖², and the ½ ‖α‖² + ½ ‖β‖² that cancel in it."""
    own = half_square(kernel, x, a) + half_square(kernel, y, b)
    return own - inner(kernel, x, a, y, b), own
