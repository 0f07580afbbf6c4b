"""Hamiltonian geodesic shooting by the explicit midpoint rule, and the flow that it drives.

Control points q and momenta p follow q̇ = ∂H/∂p and ṗ = −∂H/∂q. Any other point follows the
velocity v(x) = Σ_k K(x, q_k) p_k.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from register import engine
from register.deformation.midpoint import Push, Shoot, Step, advanced, steps_of
from register.engine import Kernel, Sums, lightest
from register.engine.backends import Array

MOST_INVERSE_ITERATIONS = 100


@dataclass(frozen=True, eq=False)
class Flow:
    """The velocity fields along one geodesic, ready to move points.

    `states`, (2 · steps, 2, C, D), holds q and p at the start and in the middle of each step.
    With no steps, it holds the start.
    """

    kernel: Kernel
    durations: tuple[float, ...]
    states: Tensor

    @cached_property
    def end(self) -> Tensor:
        """The final q and p, (2, C, D), without a gradient."""
        if not self.durations:
            return self.states[0].detach()
        h, start, middle = self._steps[-1]
        return torch.stack([*map(torch.as_tensor, advanced(self._sums, start, middle, h))])

    def push(self, x: Tensor) -> Tensor:
        """Move points, (N, D)."""
        engine.check_pairs(x, *self.states[0])
        return Push.apply(self._sums, self.durations, self.states, x) if self.durations else x

    def path(self, x: Tensor) -> Iterator[Tensor]:
        """Yield the points after each step."""
        for index, h in enumerate(self.durations):
            step = replace(self, durations=(h,), states=self.states[2 * index : 2 * index + 2])
            yield (x := step.push(x))

    def pull(self, y: Tensor) -> Tensor:
        """Undo `push` to rounding error, which integrating backwards would not."""
        x = self._preimage(y.detach())
        if not (torch.is_grad_enabled() and (y.requires_grad or self.states.requires_grad)):
            return x
        # A Newton step of length zero, which has the derivatives of the exact inverse.
        gap, jacobian = y - self.push(x), jacobian_through([self], x)[1]
        return x + torch.linalg.solve(jacobian, (gap - gap.detach())[:, :, None])[:, :, 0]

    def _preimage(self, y: Tensor) -> Tensor:
        """Each step's x = y − h v(x) is a contraction as long as `stiffness` is below about 0.7."""
        engine.check_pairs(y, *self.states[0])
        tolerance = max(8 * torch.finfo(y.dtype).eps, 1e-12)
        everyone = lightest(torch.arange(len(y), device=y.device)[:, None])[:, 0]
        for step in reversed(self._steps):
            goal, y = lightest(y), y.clone(memory_format=torch.contiguous_format)
            x, rows = lightest(y), everyone
            for _ in range(MOST_INVERSE_ITERATIONS):
                guess = x[rows]
                x[rows] = better = goal[rows] - step.move(self._sums, guess)[1]
                rows = rows[(abs(better - guess) > tolerance * (1 + abs(guess))).any(1)]
                if not len(rows):
                    break
        return y

    def push_with_jacobian(self, x: Array, jacobian: Array) -> tuple[Array, Array]:
        """Move points, and multiply their (N, D, D) matrices by the derivative of `push`."""
        for h, start, middle in self._steps:
            velocity, derivative = self._sums.jacobian(x, *start)
            turned = jacobian + h / 2 * (derivative @ jacobian)
            velocity, derivative = self._sums.jacobian(x + h / 2 * velocity, *middle)
            x, jacobian = x + h * velocity, jacobian + h * (derivative @ turned)
        return x, jacobian

    def stiffness(self, offsets: Tensor) -> float:
        """Return the largest Frobenius ‖Dv‖ dt at (K, D) offsets from the control points."""
        largest, shifts = [], lightest(offsets)
        for h, _, (q, p) in self._steps:
            probes = (shifts[:, None] + q).reshape(-1, q.shape[1])
            largest.append(h**2 * (self._sums.jacobian(probes, q, p)[1] ** 2).sum((1, 2)).max())
        return float(torch.stack([*map(torch.as_tensor, largest)]).max().sqrt())

    @cached_property
    def _sums(self) -> Sums:
        return Sums(self.kernel)

    @cached_property
    def _steps(self) -> list[Step]:
        return steps_of(self.durations, self.states)


def shoot(kernel: Kernel, q: Tensor, p: Tensor, steps: int, time: float = 1.0) -> Flow:
    """Integrate from (C, D) control points and momenta, with `steps` to each unit of time."""
    engine.check_pairs(p, q, p)
    durations = step_durations(steps, time)
    return Flow(kernel, durations, Shoot.apply(Sums(kernel), durations, q, p))


def step_durations(steps: int, time: float) -> tuple[float, ...]:
    """Return steps of 1 / `steps`, and a shorter last one, so that paths are continuous."""
    whole, rest = divmod(abs(float(time)) * steps, 1)
    shares = [1.0] * int(whole) + [rest] * (rest > 0)
    return tuple(math.copysign(share / steps, time) for share in shares)


def jacobian_through(flows: Iterable[Flow], x: Tensor) -> tuple[Tensor, Tensor]:
    """Return where the flows, taken in turn, put (N, D) points, and their derivative, (N, D, D)."""
    points, jacobian = lightest(x), lightest(torch.eye(x.shape[1]).to(x).repeat(len(x), 1, 1))
    for flow in flows:
        engine.check_pairs(x, *flow.states[0])
        points, jacobian = flow.push_with_jacobian(points, jacobian)
    return torch.as_tensor(points), torch.as_tensor(jacobian)


def hamiltonian(kernel: Kernel, q: Tensor, p: Tensor) -> Tensor:
    """Return H = ½ Σ p_k·p_l K(q_k, q_l), the energy of the geodesic."""
    return engine.half_square(kernel, q, p).to(p.dtype)
