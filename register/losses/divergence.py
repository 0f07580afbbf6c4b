"""What a solve gives back, in the caller's units and order of points."""

from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from register import engine
from register.engine.products import MOST_FUSED_AXES
from register.errors import ShapeError
from register.losses.debiased import Potentials
from register.losses.problem import Problem

FEWEST_TO_ORDER = 256


@dataclass(frozen=True, eq=False)
class Order:
    """The order in which the engine takes one side's points, so that remote runs can be skipped."""

    indices: Tensor | None  # (…, N); None keeps the caller's

    @classmethod
    def of(cls, points: Tensor) -> "Order":
        if points.shape[-2] < FEWEST_TO_ORDER or points.shape[-1] > MOST_FUSED_AXES:
            return cls(None)
        flat = points.reshape(-1, *points.shape[-2:])
        return cls(torch.stack([*map(engine.spatial_order, flat)]).view(points.shape[:-1]))

    def __call__(self, values: Tensor) -> Tensor:
        """Rearrange (…, N) or (…, N, E) values."""
        if (indices := self.indices) is None:
            return values
        spread = indices if values.ndim == indices.ndim else indices[..., None].expand_as(values)
        return values.gather(indices.ndim - 1, spread)

    @cached_property
    def undo(self) -> "Order":
        if (indices := self.indices) is None:
            return self
        ranks = torch.arange(indices.shape[-1]).to(indices).expand_as(indices)
        return Order(torch.empty_like(indices).scatter_(-1, indices, ranks))


@dataclass(frozen=True, eq=False)
class Plan:
    """The (N, M) matrix of the mass that goes from each x to each y, which is never stored.

    `plan @ v` takes (M,) or (M, E) values, and `plan.T` is the transpose. Neither has a gradient.
    """

    _problem: Problem = field(repr=False)
    _f: Tensor = field(repr=False)
    _g: Tensor = field(repr=False)
    _rows: Order = field(repr=False)
    _columns: Order = field(repr=False)

    @property
    def shape(self) -> torch.Size:
        return torch.Size([*self._f.shape, self._g.shape[-1]])

    @cached_property
    def T(self) -> "Plan":
        return Plan(self._problem.transposed, self._g, self._f, self._columns, self._rows)

    def __matmul__(self, values: Tensor) -> Tensor:
        return self._apply(values, average=False)

    def average(self, values: Tensor) -> Tensor:
        """Return the mean of `values` over the places to which each x sends its mass."""
        return self._apply(values, average=True)

    def _apply(self, values: Tensor, average: bool) -> Tensor:
        problem, values = self._problem, torch.as_tensor(values)
        columns = values[..., None] if values.ndim == self._g.ndim else values
        if columns.shape[:-1] != self._g.shape:
            raise ShapeError(f"a {tuple(self.shape)} plan cannot take {tuple(values.shape)} values")
        low, means = problem.softmin_with_means(
            self._g, self._columns(columns.to(problem.x)), self._f
        )
        if not average:
            means = means * (problem.a * ((self._f - low) / problem.epsilon).exp())[..., None]
        means = self._rows.undo(means).to(torch.promote_types(values.dtype, torch.float32))
        return means if columns is values else means[..., 0]


@dataclass(frozen=True, eq=False)
class Divergence:
    """A Sinkhorn divergence, how far to trust it, and the transport from x to y within it.

    Attributes
    ----------
    value : a scalar, or one for each pair of a batch, that carries the gradients
    converged : whether `residual` met the tolerance, and was not cut short of what the value needs
    residual : the share of the mass that the plans misplace, the largest of the three
    iterations : pairs of soft-mins between the two measures, annealing included
    f, g : the potentials on x and y, such that the plan is a_i b_j exp((f_i + g_j − c_ij) / ε)
    plan : that matrix, as an operator
    """

    value: Tensor
    converged: bool
    residual: float
    iterations: int
    f: Tensor = field(repr=False)
    g: Tensor = field(repr=False)
    plan: Plan = field(repr=False)
    _y: Tensor = field(repr=False)
    _start: Potentials = field(repr=False)
    _sides: list[Tensor] = field(repr=False)  # x, a, y and b, as they were posed

    def barycentric_map(self) -> Tensor:
        """Return the mean place to which each x is sent, (…, N, D)."""
        return self.plan.average(self._y)
