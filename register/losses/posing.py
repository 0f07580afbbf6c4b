"""Turn a caller's measures into a well-scaled transport problem, and its solution back."""

import math
from contextlib import nullcontext
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.linalg import vecdot

from register import engine
from register.engine.grounds import Cost
from register.errors import OptionError, ShapeError
from register.losses.debiased import Potentials, Warm, divergence
from register.losses.divergence import Divergence, Order, Plan
from register.losses.problem import Problem
from register.losses.term import first_order, in_frame, precision, resolve, unbatched
from register.shapes.lengths import Length
from register.shapes.measure import Measure

MASS_MISMATCH = 1e-3  # balanced transport treats a smaller relative difference as rounding
JUMP = 5.0  # in blurs: a point that moves farther between solves may have crossed a gap


@dataclass(frozen=True, eq=False)
class Posed:
    """A problem in float64 with ε = 1, centred, and in the order that the engine likes."""

    problem: Problem
    epsilon: Tensor  # in the caller's units, (…, 1)
    gap: Tensor  # between the means, (…, 1, D), where it has been taken out of the problem
    rows: Order
    columns: Order
    dtype: torch.dtype  # the caller's

    @classmethod
    def of(
        cls,
        source: Measure,
        target: Measure,
        blur: Length,
        reach: Length,
        p: int,
        penalty: str,
        cost: Cost | None,
    ) -> "Posed":
        unit, relative_reach = _lengths(source, target, blur, reach)
        # Copies, since the solution outlives an optimiser's next step.
        a, b = (side.weights.to(torch.float64, copy=True) for side in (source, target))
        dtype = precision(source, target)
        if relative_reach == math.inf:
            a, b = _balanced(a, b)
        if cost is None:
            x, y = in_frame(source, target, unit[..., None])
        else:
            x, y = (side.points.to(torch.float64, copy=True) for side in (source, target))
            cost = _scaled(cost, x.detach(), y.detach(), unit[..., None] ** p, dtype)
        gap = torch.zeros_like(x[..., :1, :])
        if cost is None and p == 2 and relative_reach == math.inf:
            # Balanced transport for this cost adds that of matching the means exactly.
            mean_x, mean_y = (
                (w / w.sum(-1, keepdim=True))[..., None, :] @ z for w, z in ((a, x), (b, y))
            )
            x, y, gap = x - mean_x, y - mean_y, mean_x - mean_y
        problem = Problem(x, a, y, b, 1.0, relative_reach**p, p, penalty, cost)
        rows, columns = (Order.of(side) if problem.is_fused else Order(None) for side in (x, y))
        problem = replace(problem, x=rows(x), a=rows(a), y=columns(y), b=columns(b))
        return cls(problem, unit**p, gap, rows, columns, dtype)

    def solved(
        self, tolerance: float, most: int, start: Divergence | None, y: Tensor
    ) -> Divergence:
        problem, rows, columns, epsilon = self.problem, self.rows, self.columns, self.epsilon
        held = replace(problem, **{name: getattr(problem, name).detach() for name in "xayb"})
        sides = [*map(rows.undo, (held.x, held.a)), *map(columns.undo, (held.y, held.b))]
        orders, warm = (columns, rows, rows, columns), None  # those of `Potentials`
        if start:
            if (start.f.shape, start.g.shape) != (problem.a.shape, problem.b.shape):
                raise ShapeError("a warm start must come from the same numbers of points")
            earlier = (o(g) / epsilon for o, g in zip(orders, start._start, strict=True))
            warm = Warm(Potentials(*earlier), bool(problem.cost) or _shifted(start._sides, sides))
        with (
            engine.engine_threads() if problem.is_fused else nullcontext(),
            torch.autocast(y.device.type, enabled=False),
        ):
            value, f, found, converged = divergence(problem, tolerance, most, warm)
        if problem.cost and not value.isfinite().all():
            raise OptionError("the cost must be finite, also between a point and itself")
        half_square = self.gap.square().sum(-1) / 2  # (…, 1)
        value = (value + problem.a.sum(-1) * half_square[..., 0]) * epsilon[..., 0]

        g, gap = found.cross.potential, self.gap.detach()
        return Divergence(
            first_order(value.to(self.dtype)),
            converged,
            found.residual,
            found.cross.iterations,
            rows.undo(f + vecdot(gap, held.x) + half_square.detach()) * epsilon,
            columns.undo(g - vecdot(gap, held.y)) * epsilon,
            Plan(held, f, g, rows, columns),
            y.clone(),  # which an optimiser may go on to change
            Potentials(
                *(o.undo(g) * epsilon for o, g in zip(orders, found.potentials, strict=True))
            ),
            sides,
        )


def _shifted(before: list[Tensor], now: list[Tensor]) -> bool:
    """Return whether, of x, a, y and b, any weight has changed or any point has jumped."""
    return any(
        old.shape != new.shape or bool((old - new).abs().max() > limit)
        for old, new, limit in zip(before, now, (JUMP, 0, JUMP, 0), strict=True)
    )


def _lengths(source: Measure, target: Measure, blur: Length, reach: Length) -> tuple[Tensor, float]:
    """Return each pair's blur in the data's units, (…, 1), and the reach in blurs."""
    relative = isinstance(blur, str) or isinstance(reach, str)
    pairs = unbatched(source, target) if relative else [(source, target)]
    blurs = [resolve(blur, *pair) for pair in pairs]
    ratios = [resolve(reach, *pair) / own for pair, own in zip(pairs, blurs, strict=True)]
    if not math.isclose(min(ratios), max(ratios)):
        raise OptionError("in a batch, blur and reach must both be percentages, or neither")
    shape = (-1, 1) if source.points.ndim > 2 else (1,)
    return source.points.new_tensor(blurs, dtype=torch.float64).view(shape), ratios[0]


def _balanced(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    ours, theirs = a.sum(-1, keepdim=True), b.sum(-1, keepdim=True)
    ratio = theirs / ours
    if (mismatch := (ratio - 1).abs()).max() > MASS_MISMATCH:
        masses = " and ".join(f"{side.flatten()[mismatch.argmax()]:.6g}" for side in (ours, theirs))
        raise ShapeError(f"the masses differ ({masses}): normalise them, or give a reach")
    return a * ratio.sqrt(), b / ratio.sqrt()


def _scaled(cost: Cost, x: Tensor, y: Tensor, epsilon: Tensor, dtype: torch.dtype) -> Cost:
    """Check a user's cost on a few points; return it over ε, called in the user's precision."""
    kind = x.device.type
    mixed = torch.get_autocast_dtype(kind), torch.is_autocast_enabled(kind)

    def scaled(x: Tensor, y: Tensor) -> Tensor:
        with torch.autocast(kind, *mixed):
            return cost(x.to(dtype), y.to(dtype)).to(x.dtype) / epsilon.to(x.dtype)

    x, y = x[..., :3, :], y[..., :4, :]
    with torch.no_grad():
        found, wanted = cost(x.to(dtype), y.to(dtype)), (*x.shape[:-1], y.shape[-2])
        if found.shape != wanted:
            raise OptionError(f"the cost gave {tuple(found.shape)} values for {wanted} pairs")
        gaps = (found - cost(y.to(dtype), x.to(dtype)).mT).abs()
    if not gaps.max() <= 1e-3 * found.abs().max():
        raise OptionError("the cost must be finite and symmetric")
    return scaled
