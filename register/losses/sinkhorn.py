"""The Sinkhorn divergence as a loss."""

import math
import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from register.engine.grounds import Cost
from register.errors import ConvergenceWarning, OptionError
from register.losses.divergence import Divergence
from register.losses.matching import Level, Matcher, Objective, Samples, lifted
from register.losses.penalties import PENALTIES
from register.losses.posing import Posed
from register.losses.pulls import TOLERANCE, TransportPulls, closest_point_pulls
from register.losses.term import Term, as_measures
from register.shapes.lengths import Length, in_units
from register.shapes.measure import Measure


@dataclass
class Sinkhorn(Term):
    """The debiased Sinkhorn divergence, for the cost |x − y|^p / p.

    Parameters
    ----------
    blur : ε = blur^p. In the data's units, or relative to its size; "5%" by default.
    p : 1 or 2
    reach : if given, the marginals are not imposed but penalised, with the weight ρ = reach^p
    penalty : "kl", or "tv" for total variation, which moves no mass at a cost above 2ρ
    cost : another symmetric cost, from (…, N, D) and (…, M, D) points to (…, N, M)
    embedding : a function of (…, N, D) points, such as a torch module, that both sides go through
    tolerance : the share of the mass that the plan may misplace
        By default 1e-3 for float32 points and 1e-5 for float64.
    max_iterations : after which a call warns that it has not converged
    iterations : a smaller budget, after which a call is content

    Examples
    --------
    >>> x, y = torch.tensor([[0.0, 0.0]]), torch.tensor([[3.0, 4.0]])
    >>> Sinkhorn(blur=0.1)(x, y)
    tensor(12.5000)
    """

    blur: Length | None = None
    p: int = 2
    reach: Length | None = None
    _: KW_ONLY
    penalty: str = "kl"
    cost: Cost | None = None
    embedding: Callable[[Tensor], Tensor] | None = None
    tolerance: float | None = None
    max_iterations: int = 5000
    iterations: int | None = None

    def __post_init__(self) -> None:
        for name, length in ("blur", self.blur), ("reach", self.reach):
            if length is not None:
                in_units(length, 1.0, name)
        if self.p not in (1, 2):
            raise OptionError(f"p must be 1 or 2, not {self.p}")
        if self.penalty not in PENALTIES:
            raise OptionError(f"penalty must be kl or tv, not {self.penalty!r}")
        if self.penalty != "kl" and self.reach is None:
            raise OptionError("a penalty needs a reach, without which all mass is matched")
        for name, function in ("cost", self.cost), ("embedding", self.embedding):
            if function is not None and not callable(function):
                raise OptionError(f"{name} must be a function, not {function!r}")
        if self.tolerance is not None and not self.tolerance > 0:
            raise OptionError(f"tolerance must be positive, not {self.tolerance}")
        budget = 0 if self.iterations is None else self.iterations
        for name, count in ("max_iterations", self.max_iterations), ("iterations", budget):
            if not (isinstance(count, Integral) and count >= 0):
                raise OptionError(f"{name} must be a count, not {count}")
        blur = self.blur or self.default_blur  # one solve has one ratio of reach to blur
        self.batched = isinstance(blur, str) == isinstance(self.reach or blur, str)

    @property
    def is_quadratic(self) -> bool:
        """Whether the cost is half a squared distance, for which alone springs are a model."""
        return self.p == 2 and self.cost is None and self.embedding is None

    def compare(self, source: Measure, target: Measure) -> Tensor:
        result = self.solve(source, target)
        if not result.converged and self.iterations is None:
            message = f"Sinkhorn stopped at a residual of {result.residual:.1e}; try a larger blur"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return result.value

    def solve(
        self, x: Any, y: Any, a: Any = None, b: Any = None, *, start: Divergence | None = None
    ) -> Divergence:
        """Return the divergence with its transport, starting from an earlier one if given."""
        given = source, target = as_measures(x, y, a, b)
        if self.embedding is not None:
            x, y = (self.embedding(side.points) for side in given)
            source, target = as_measures(x, y, source.weights, target.weights)
        lengths = self.blur or self.default_blur, self.reach or math.inf
        posed = Posed.of(source, target, *lengths, self.p, self.penalty, self.cost)
        tolerance = self.tolerance or (1e-5 if posed.dtype is torch.float64 else 1e-3)
        most = self.max_iterations if self.iterations is None else self.iterations
        return posed.solved(tolerance, most, start, given[1].points.detach())

    def matcher(self) -> Matcher:
        transport_pulls = TransportPulls(self.penalty)
        latest: Divergence | None = None

        def match(source: Samples, target: Samples, level: Level) -> Objective:
            blur = level.scaled(self.blur, level.blur)
            if not level.plain and self.is_quadratic:
                if level.exact and self.reach is None:
                    return closest_point_pulls(source, target, level)
                reach = level.scaled(self.reach, level.reach)
                return transport_pulls(source, target, replace(level, blur=blur, reach=reach))

            plain = replace(self, blur=blur, reach=self.reach and level.scaled(self.reach, 0.0))
            if not level.plain:
                plain.tolerance = self.tolerance or TOLERANCE
            y, b = lifted(target.measure, blur), target.measure.weights

            def objective(moved: Measure) -> Tensor:
                nonlocal latest
                latest = plain.solve(lifted(moved, blur), y, moved.weights, b, start=latest)
                return latest.value * blur ** (2 - self.p)

            return objective

        return match


@dataclass
class W1(Sinkhorn):
    """The Wasserstein-1 distance, as `Sinkhorn` with p = 1 and a small blur; "1%" by default.

    The blur only matters where points are within a few blurs of their partners.
    """

    p: int = 1

    default_blur = "1%"

    def __post_init__(self) -> None:
        if self.p != 1:
            raise OptionError(f"the {type(self).__name__.lower()} loss has p = 1")
        super().__post_init__()


@dataclass
class Flat(W1):
    """The flat norm: W1 that may also create or destroy mass, at a cost of `reach` a unit."""

    reach: Length | None = "10%"
    penalty: str = field(default="tv", kw_only=True)
