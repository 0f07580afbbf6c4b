"""One link of a transform at one time, ready to move points."""

from dataclasses import dataclass

import torch
from torch import Tensor

from register import engine
from register.deformation.shooting import Flow, jacobian_through
from register.engine.order import BATCH


@dataclass(frozen=True, eq=False)
class Leg:
    """Flows between two (4, 4) matrices. Points come and go as (N, 3) float64, for far origins."""

    enter: Tensor
    flows: list[Flow]
    leave: Tensor
    backwards: bool = False

    def inverse(self) -> "Leg":
        return Leg(self.leave.inverse(), self.flows, self.enter.inverse(), not self.backwards)

    def move(self, points: Tensor) -> Tensor:
        x, rest = self._entered(points)
        return self._left(self._flowed(x), rest)

    def move_with_jacobian(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Also return the derivative, (N, 3, 3)."""
        x, rest = self._entered(points)
        if self.backwards:
            x = self._flowed(x)
            inner = jacobian_through(self.flows, x)[1].inverse()
        else:
            x, inner = jacobian_through(self.flows, x)
        whole = torch.eye(3).to(points).repeat(len(x), 1, 1)
        whole[:, : x.shape[1], : x.shape[1]] = inner
        return self._left(x, rest), self.leave[:3, :3] @ whole @ self.enter[:3, :3]

    def _entered(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Return the coordinates that flow, and the z that a 2-D flow leaves alone."""
        states, whole = self.flows[0].states, affine(self.enter, points)
        return whole[:, : states.shape[-1]].to(states), whole[:, states.shape[-1] :]

    def _flowed(self, x: Tensor) -> Tensor:
        for flow in reversed(self.flows) if self.backwards else self.flows:
            x = flow.pull(x) if self.backwards else flow.push(x)
        return x

    def _left(self, x: Tensor, rest: Tensor) -> Tensor:
        return affine(self.leave, torch.cat([x, rest], dim=1))


def move_through(legs: list[Leg], points: Tensor) -> Tensor:
    """Move (N, D) points, with no more memory beside the result than one batch needs."""

    def move(x: Tensor) -> Tensor:
        for leg in legs:
            x = leg.move(x)
        return x[:, : points.shape[1]]

    moved = points.new_empty(points.shape)
    for start in range(0, len(points), BATCH):
        moved[start : start + BATCH] = engine.in_order(move, points[start : start + BATCH])
    return moved


def derivative_through(legs: list[Leg], points: Tensor) -> Tensor:
    """Return the derivative of `move_through`, (N, D, D), in the precision of the flows."""
    axes = points.shape[1]

    def derivative(x: Tensor) -> Tensor:
        x, product = x.double(), torch.eye(3, axes, dtype=torch.float64, device=x.device)
        for leg in legs:
            x, factor = leg.move_with_jacobian(x)
            product = factor @ product
        return product[:, :axes].to(legs[0].flows[0].states)

    return engine.in_order(derivative, points)


def affine(matrix: Tensor, points: Tensor) -> Tensor:
    """Apply a (4, 4) matrix in float64; 2-D points lie at z = 0."""
    return points.double() @ matrix[:3, : points.shape[1]].T + matrix[:3, 3]
