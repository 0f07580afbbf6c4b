"""What a data term is, and how terms add and scale."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from register.errors import OptionError, ShapeError
from register.losses.matching import Level, Matcher, Objective, Samples
from register.shapes.lengths import Length, in_units
from register.shapes.measure import Measure

DEFAULT_BLUR = "5%"


class Loss(Protocol):
    """Anything that gives a scalar, differentiable in the source, for two measures."""

    def __call__(self, source: Measure, target: Measure, /) -> Tensor: ...


class Term:
    """A `Loss` that also takes bare tensors, adds and scales. Subclasses write `compare`."""

    oriented = False  # whether it reads `directions`, which must then move with the source
    paired = False  # whether it reads `landmarks`
    batched = False  # whether `compare` takes a whole batch at once
    blur: Length | None = None  # the finest detail that it should see, if the user chose one
    reach: Length | None = None
    default_blur = DEFAULT_BLUR

    def compare(self, source: Measure, target: Measure) -> Tensor:
        raise NotImplementedError

    def matcher(self) -> Matcher:
        """Return what one stage of a fit calls, at each matching, for a function to step on.

        That is the loss itself, unless a subclass has a cheaper model or a sense of scale.
        """

        def match(source: Samples, target: Samples, level: Level) -> Objective:
            return lambda moved: self.compare(moved, target.measure)

        return match

    def __call__(
        self, x: Tensor | Measure, y: Tensor | Measure, a: Any = None, b: Any = None
    ) -> Tensor:
        """Compare two measures, or (N, D) and (M, D) points. Weights are 1/N unless given.

        With a leading batch axis on either side, there is one value for each pair.
        """
        source, target = as_measures(x, y, a, b)
        if source.points.ndim == 2 or self.batched:
            return self.compare(source, target)
        return torch.stack([self.compare(*pair) for pair in unbatched(source, target)])

    def __add__(self, other: Loss) -> "Term":
        return Sum(((1.0, self), (1.0, as_term(other))))

    def __radd__(self, other: Loss | int) -> "Term":
        return self if isinstance(other, int) and other == 0 else as_term(other) + self

    def __mul__(self, factor: float) -> "Term":
        if not 0 <= factor < math.inf:
            raise OptionError(f"a loss cannot be scaled by {factor}")
        return Sum(((factor, self),))

    __rmul__ = __mul__


@dataclass
class Sum(Term):
    parts: tuple[tuple[float, Term], ...]

    def __post_init__(self) -> None:
        self.oriented = any(term.oriented for _, term in self.parts)
        self.paired = any(term.paired for _, term in self.parts)
        self.batched = all(term.batched for _, term in self.parts)
        self.blur = next((term.blur for _, term in self.parts if term.blur), None)
        self.reach = next((term.reach for _, term in self.parts if term.reach), None)

    def compare(self, source: Measure, target: Measure) -> Tensor:
        return self._total([term.compare(source, target) for _, term in self.parts])

    def matcher(self) -> Matcher:
        matchers = [term.matcher() for _, term in self.parts]

        def match(source: Samples, target: Samples, level: Level) -> Objective:
            objectives = [matcher(source, target, level) for matcher in matchers]
            return lambda moved: self._total([objective(moved) for objective in objectives])

        return match

    def _total(self, values: list[Tensor]) -> Tensor:
        scaled = [factor * value for (factor, _), value in zip(self.parts, values, strict=True)]
        return sum(scaled[1:], scaled[0])


@dataclass
class Custom(Term):
    """A user's own `Loss`."""

    function: Callable[[Measure, Measure], Tensor]

    def __post_init__(self) -> None:
        self.oriented = getattr(self.function, "oriented", False)
        self.paired = getattr(self.function, "paired", False)

    def compare(self, source: Measure, target: Measure) -> Tensor:
        return self.function(source, target)


def as_term(loss: object) -> Term:
    if not callable(loss) or isinstance(loss, type):
        raise OptionError(f"a loss must be a function of two measures, not {loss!r}")
    return loss if isinstance(loss, Term) else Custom(loss)


def as_measures(x: Any, y: Any, a: Any = None, b: Any = None) -> tuple[Measure, Measure]:
    """Check a loss's arguments, and weigh bare points."""
    source, target = _as_measure(x, a, "source"), _as_measure(y, b, "target")
    (*ours, _, here), (*theirs, _, there) = source.points.shape, target.points.shape
    if here != there:
        raise ShapeError(f"the source is {here}-D and the target {there}-D")
    if ours and theirs and ours != theirs:
        raise ShapeError(f"a batch of {ours[0]} sources cannot pair with {theirs[0]} targets")
    return _repeated(source, ours or theirs), _repeated(target, ours or theirs)


def _repeated(measure: Measure, batch: list[int]) -> Measure:
    if not batch:
        return measure
    return Measure(measure.points.expand(*batch, -1, -1), measure.weights.expand(*batch, -1))


def unbatched(source: Measure, target: Measure) -> list[tuple[Measure, Measure]]:
    if source.points.ndim == 2:
        return [(source, target)]
    sides = (map(Measure, side.points, side.weights) for side in (source, target))
    return list(zip(*sides, strict=True))


def _as_measure(points: Any, weights: Any, name: str) -> Measure:
    if isinstance(points, Measure):
        measure = points
    else:
        points = torch.as_tensor(points)
        points = points if points.is_floating_point() else points.to(torch.get_default_dtype())
        if weights is None:
            count = points.shape[-2:-1]
            weights = points.new_ones(count, dtype=torch.float64) / count.numel()
        measure = Measure(
            points, torch.as_tensor(weights, dtype=torch.float64, device=points.device)
        )
    points, weights = measure.points, measure.weights
    fitting = points.shape[:-1], points.shape[-2:-1]
    if points.ndim not in (2, 3) or not points.numel() or weights.shape not in fitting:
        raise ShapeError(
            f"the {name} needs (N, D) points and (N,) weights, or a batch of them, "
            f"not {tuple(points.shape)} and {tuple(weights.shape)}"
        )
    if not points.isfinite().all():
        raise ShapeError(f"the {name} has a point that is not finite")
    if not (weights.min() >= 0 and weights.sum(-1).min() > 0 and weights.sum() < math.inf):
        raise ShapeError(f"the {name}'s weights must be finite, not negative, and not all zero")
    return measure


def resolve(length: Length, source: Measure, target: Measure) -> float:
    """Return a length in the data's units; a percentage is of the larger measure's size.

    That size is rounded to three digits, so that it holds still when points move a little
    and gradients can ignore it. Two single points have the size of the gap between them.
    """
    if not isinstance(length, str):
        return float(length)
    gap = float((source.centroid - target.centroid).norm())
    size = max(source.size, target.size)
    size = size if size > 1e-9 * gap else gap or 1.0
    return in_units(length, float(f"{size:.3g}"))


def in_frame(source: Measure, target: Measure, unit: Tensor | float) -> tuple[Tensor, Tensor]:
    """Return both sets of points, centred and measured in `unit`, in float64.

    Far from the origin, or at extreme scales, float32 would lose the differences that matter.
    """
    centre = (source.centroid + target.centroid)[..., None, :] / 2
    return (source.points.double() - centre) / unit, (target.points.double() - centre) / unit


def first_order(value: Tensor) -> Tensor:
    """Make a value refuse second derivatives, which would silently lack terms."""

    def check(_: Tensor) -> None:
        if torch.is_grad_enabled():  # as it is in a backward pass only if that is to have a graph
            raise OptionError("this loss has no second derivatives, so create_graph cannot be used")

    if value.requires_grad:
        value.register_hook(check)
    return value


def precision(source: Measure, target: Measure) -> torch.dtype:
    return torch.promote_types(source.points.dtype, target.points.dtype)
