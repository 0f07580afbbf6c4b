"""Hamiltonian geodesic shooting by the explicit midpoint rule, and the flow that it drives.

Control points q and momenta p follow q̇ = ∂H/∂p and ṗ = −∂H/∂q. Any other point follows the
velocity v(x) = Σ_k K(x, q_k) p_k.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from register import engine
from register.engine import Kernel

State = tuple[Tensor, Tensor]  # q and p, each (C, D)
MOST_INVERSE_ITERATIONS = 100


class Step(NamedTuple):
    duration: float
    start: State
    middle: State


@dataclass(frozen=True, eq=False)
class Flow:
    """The velocity fields along one geodesic, ready to move points."""

    kernel: Kernel
    steps: list[Step]
    end: State

    def push(self, x: Tensor) -> Tensor:
        """Move points, (N, D)."""
        for step in self.steps:
            x = x.add(self._midpoint_velocity(step, x), alpha=step.duration)
        return x

    def pull(self, y: Tensor) -> Tensor:
        """Undo `push` to rounding error, which integrating backwards would not."""
        x = self._preimage(y).detach()
        if not (torch.is_grad_enabled() and any(t.requires_grad for t in (y, *self.end))):
            return x
        # A Newton step of length zero, which has the derivatives of the exact inverse.
        identity = torch.eye(x.shape[1]).to(x).expand(len(x), -1, -1)
        gap, (_, jacobian) = y - self.push(x), self.push_with_jacobian(x, identity)
        return x + torch.linalg.solve(jacobian, (gap - gap.detach())[:, :, None])[:, :, 0]

    @torch.no_grad()
    def _preimage(self, y: Tensor) -> Tensor:
        """Each step's x = y − h v(x) is a contraction as long as `stiffness` is below about 0.7."""
        tolerance = max(8 * torch.finfo(y.dtype).eps, 1e-12)
        for step in reversed(self.steps):
            x, rows = y, torch.arange(len(y), device=y.device)
            for _ in range(MOST_INVERSE_ITERATIONS):
                guess = x[rows]
                better = y[rows] - step.duration * self._midpoint_velocity(step, guess)
                x = x.index_put((rows,), better)
                rows = rows[((better - guess).abs() > tolerance * (1 + guess.abs())).any(dim=1)]
                if not len(rows):
                    break
            y = x
        return y

    @torch.no_grad()
    def push_with_jacobian(self, x: Tensor, jacobian: Tensor) -> tuple[Tensor, Tensor]:
        """Move points, and multiply their (N, D, D) matrices by the derivative of `push`."""
        for h, start, middle in self.steps:
            halfway = x + h / 2 * self._velocity(start, x)
            turned = jacobian + h / 2 * _product(self._derivative(start, x), jacobian)
            x = x + h * self._velocity(middle, halfway)
            jacobian = jacobian + h * _product(self._derivative(middle, halfway), turned)
        return x, jacobian

    @torch.no_grad()
    def stiffness(self, offsets: Tensor) -> float:
        """Return the largest Frobenius ‖Dv‖ dt at (K, D) offsets from the control points."""
        largest = []
        for h, _, middle in self.steps:
            probes = (middle[0][:, None] + offsets).flatten(0, 1)
            largest.append(abs(h) * self._derivative(middle, probes).flatten(1).norm(dim=1).max())
        return float(torch.stack(largest).max())

    def _velocity(self, state: State, x: Tensor) -> Tensor:
        return engine.kernel_sum(self.kernel, x, *state)

    def _derivative(self, state: State, x: Tensor) -> Tensor:
        return engine.kernel_sum_jacobian(self.kernel, x, *state)

    def _midpoint_velocity(self, step: Step, x: Tensor) -> Tensor:
        halfway = x.add(self._velocity(step.start, x), alpha=step.duration / 2)
        return self._velocity(step.middle, halfway)


def shoot(kernel: Kernel, q: Tensor, p: Tensor, steps: int, time: float = 1.0) -> Flow:
    """Integrate in steps of 1 / `steps`, and a shorter last one, so that paths are continuous."""
    whole, rest = divmod(abs(float(time)) * steps, 1)
    taken = []
    for share in [1.0] * int(whole) + [rest] * (rest > 0):
        h = math.copysign(share / steps, time)
        by_q, by_p = engine.hamiltonian_gradient(kernel, q, p)
        middle = q.add(by_p, alpha=h / 2), p.add(by_q, alpha=-h / 2)
        taken.append(Step(h, (q, p), middle))
        by_q, by_p = engine.hamiltonian_gradient(kernel, *middle)
        q, p = q.add(by_p, alpha=h), p.add(by_q, alpha=-h)
    return Flow(kernel, taken, (q, p))


def jacobian_through(flows: Iterable[Flow], x: Tensor) -> Tensor:
    """Return the derivative at (N, D) points of the flows taken in turn, (N, D, D)."""
    jacobian = torch.eye(x.shape[1]).to(x).expand(len(x), -1, -1)
    for flow in flows:
        x, jacobian = flow.push_with_jacobian(x, jacobian)
    return jacobian


def hamiltonian(kernel: Kernel, q: Tensor, p: Tensor) -> Tensor:
    """Return H = ½ Σ p_k·p_l K(q_k, q_l), the energy of the geodesic."""
    return (p * engine.kernel_sum(kernel, q, q, p)).sum() / 2


def _product(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b` for many tiny matrices, where a batched matrix product is several times slower."""
    return sum(
        (a[:, :, k, None] * b[:, None, k] for k in range(1, a.shape[2])), a[:, :, :1] * b[:, :1]
    )
