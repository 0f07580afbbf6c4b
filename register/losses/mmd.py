"""Kernel norms ½ ‖α − β‖²: MMD, Sobolev norms, the energy distance, currents and varifolds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from register import engine
from register.engine import half_square, inner
from register.errors import OptionError, ShapeError
from register.losses.divergence import Order
from register.losses.matching import Level, Matcher, Objective, Samples, lifted, narrowest
from register.losses.term import DEFAULT_BLUR, Term, first_order, in_frame, precision, resolve
from register.shapes.lengths import Length, in_units
from register.shapes.measure import Measure

WIDTH_PER_BLUR = 2.0  # in a fit; a kernel does not feel beyond its width as transport does
RESOLVED = 1e-3  # the share of its terms below which a float32 difference has too few digits
ROUNDING = 1e-9  # and below which a negative one is zero; the energy of unequal masses can be less

Kernels = dict[str, Callable[[Sequence[float]], engine.Kernel]]


class _Side(NamedTuple):
    points: Tensor  # (N, D)
    charges: Tensor  # (N, E)
    weights: Tensor  # (N,)


class KernelNorm(Term):
    """½ Σ_ij k(z_i, z_j) w_i·w_j over both measures, with the target's charges w negated."""

    degree = 0  # the kernel has the units of a length to this power
    unbiased = False

    def radial(self, width: float) -> engine.Kernel:
        raise NotImplementedError

    def curvature(self, width: float, target_norm: float) -> float:
        """Estimate the second derivative of the loss when the source is moved off the target."""
        raise NotImplementedError

    def charges(self, measure: Measure) -> Tensor:
        """Return the vector that each point carries, (N, E)."""
        return measure.weights[:, None]

    def compare(self, source: Measure, target: Measure) -> Tensor:
        width = resolve(self.blur or DEFAULT_BLUR, source, target)
        sides = list(map(self._side, in_frame(source, target, width), (source, target)))
        dtype = precision(source, target)
        working = torch.promote_types(dtype, torch.float32)
        value, own = self._half_square_gap(sides, working)
        if working is torch.float32 and not value.abs() > RESOLVED * own.abs():
            value, own = self._half_square_gap(sides, torch.float64)
        if -ROUNDING * own.abs() < value < 0:
            value = value - value.detach()
        return first_order((value * width**self.degree).to(dtype))

    def matcher(self) -> Matcher:
        if self.unbiased:
            raise OptionError("the unbiased estimator is for random samples, not for a fit")

        def match(source: Samples, target: Samples, level: Level) -> Objective:
            default = max(WIDTH_PER_BLUR * level.blur, narrowest(source, target))
            width = level.scaled(self.blur, default)
            kernel, blur = self.radial(width), width / WIDTH_PER_BLUR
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

    def _side(self, points: Tensor, measure: Measure) -> _Side:
        return _Side(*map(Order.of(points), (points, self.charges(measure), measure.weights)))

    def _half_square_gap(self, sides: list[_Side], dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """Return ½ ‖α − β‖² at a width of one, and the ½ ‖α‖² + ½ ‖β‖² that cancel in it."""
        kernel = self.radial(1.0)
        pairs = [(side.points.to(dtype), side.charges.to(dtype)) for side in sides]
        halves = [half_square(kernel, *pair) for pair in pairs]
        own = halves[0] + halves[1]
        if self.unbiased:
            halves = [_off_diagonal(kernel, *each) for each in zip(halves, sides, strict=True)]
        return halves[0] + halves[1] - inner(kernel, *pairs[0], *pairs[1]), own


@dataclass
class MMD(KernelNorm):
    """Maximum mean discrepancy.

    Parameters
    ----------
    blur : the kernel's width. In the data's units, or relative to its size; "5%" by default.
    kernel : with r = |x − y| / blur, "gaussian" is exp(−r² / 2), "laplacian" exp(−r),
        "matern" (1 + √3 r) exp(−√3 r), and "cauchy" 1 / (1 + r²)
    scales : the kernel is summed over these multiples of the blur
    unbiased : leave out each point's pair with itself. For independent samples of two laws, the
        mean is then the value between the laws; a single estimate may be negative.

    Examples
    --------
    >>> x, y = torch.tensor([[0.0, 0.0]]), torch.tensor([[3.0, 4.0]])
    >>> MMD(blur=5.0, kernel="cauchy", scales=(1, 2))(x, y)
    tensor(0.7000)
    """

    blur: Length | None = None
    kernel: str = "gaussian"
    scales: Sequence[float] = (1.0,)
    unbiased: bool = False

    kernels: ClassVar[Kernels] = {
        "gaussian": engine.gaussian,
        "laplacian": engine.laplacian,
        "matern": engine.matern,
        "cauchy": engine.cauchy,
    }

    def __post_init__(self) -> None:
        if self.blur is not None:
            in_units(self.blur, 1.0, "blur")
        if self.kernel not in self.kernels:
            names = ", ".join(self.kernels)
            raise OptionError(f"kernel must be one of {names}, not {self.kernel!r}")
        try:
            scales = tuple(map(float, self.scales))
        except (TypeError, ValueError):
            scales = ()
        if not (scales and all(0 < scale < math.inf for scale in scales)):
            raise OptionError(f"scales must be a list of positive numbers, not {self.scales!r}")
        self.scales = scales

    def radial(self, width: float) -> engine.Kernel:
        return self.kernels[self.kernel]([width * scale for scale in self.scales])

    def curvature(self, width: float, target_norm: float) -> float:
        # On a surface, each scale adds the same curvature, and its square to the norm.
        mean_square = sum(scale**2 for scale in self.scales) / len(self.scales)
        return target_norm / (2 * width**2 * mean_square)


@dataclass
class Sobolev(MMD):
    """A negative Sobolev norm: of order (D + 3) / 2, or (D + 1) / 2 for the Laplacian kernel."""

    kernel: str = "matern"

    kernels: ClassVar[Kernels] = {"matern": engine.matern, "laplacian": engine.laplacian}


@dataclass
class Energy(KernelNorm):
    """The energy distance: MMD for the kernel −|x − y|. It is a distance for equal masses."""

    unbiased: bool = False

    degree = 1

    def radial(self, width: float) -> engine.Kernel:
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


def _off_diagonal(kernel: engine.Kernel, half_norm: Tensor, side: _Side) -> Tensor:
    """Take the pairs i = j out of ½ ‖α‖², and give their share of the mass to the others."""
    weights = side.weights.double()
    share = 1 - (weights / weights.sum()).square().sum()  # (N − 1) / N, for equal weights
    if not share > 0:
        raise ShapeError("the unbiased estimator needs at least two points on each side")
    peak = float(engine.kernel_matrix(kernel, torch.zeros(1, 1, dtype=torch.float64)))
    return (half_norm - peak * side.charges.double().square().sum() / 2) / share
