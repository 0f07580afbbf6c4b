"""Euler's method, for geodesics that other tools fitted with it.

Their momenta are tuned to its errors, so a better integrator would miss their targets.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from register import engine
from register.deformation.midpoint import advanced, through_rates
from register.deformation.shooting import MOST_INVERSE_ITERATIONS, Flow, step_durations
from register.engine import Kernel, Sums
from register.engine.backends import Array
from register.errors import ShapeError


class EulerFlow(Flow):
    """A flow that keeps its starting state through each step, and so holds that state twice."""

    def push(self, x: Tensor) -> Tensor:
        for h, (q, p) in zip(self.durations, self.states[::2], strict=False):
            x = x + h * engine.kernel_sum(self.kernel, x, q, p)
        return x

    def push_with_jacobian(self, x: Array, jacobian: Array) -> tuple[Array, Array]:
        for h, start, _ in self._steps:
            velocity, derivative = self._sums.jacobian(x, *start)
            x, jacobian = x + h * velocity, jacobian + h * (derivative @ jacobian)
        return x, jacobian

    def _preimage(self, y: Tensor) -> Tensor:
        engine.check_pairs(y, *self.states[0])
        for h, (q, p) in reversed([*zip(self.durations, self.states.detach()[::2], strict=False)]):
            y = self._undo_step(y, q, h * p)
        return y

    def _undo_step(self, y: Tensor, q: Tensor, p: Tensor) -> Tensor:
        """Solve x + v(x) = y by Newton's method, since nobody made these steps contractions."""
        scale = y.norm(dim=1) + self.kernel.widest
        tolerance = max(32 * torch.finfo(y.dtype).eps, 1e-13) * scale
        identity = torch.eye(y.shape[1]).to(y)
        x, rows = y.clone(), torch.arange(len(y), device=y.device)
        moves, misses = torch.zeros_like(y), torch.full_like(scale, torch.inf)
        for _ in range(MOST_INVERSE_ITERATIONS):
            trial = x[rows] + moves[rows]
            velocity, derivative = self._sums.jacobian(trial, q, p)
            gap = y[rows] - trial - velocity
            newton = torch.linalg.solve_ex(identity + derivative, gap)[0]
            closer = gap.norm(dim=1) < misses[rows]
            x[rows[closer]], misses[rows[closer]] = trial[closer], gap[closer].norm(dim=1)
            moves[rows] = torch.where(closer[:, None], newton, moves[rows] / 2)
            rows = rows[misses[rows] > tolerance[rows]]
            if not len(rows):
                break
        if len(rows) or ((identity + self._sums.jacobian(x, q, p)[1]).det() <= 0).any():
            raise ShapeError("the transform's Euler steps fold space here, so it has no inverse")
        return x


def shoot_euler(kernel: Kernel, q: Tensor, p: Tensor, steps: int, time: float = 1.0) -> Flow:
    engine.check_pairs(p, q, p)
    durations, states = step_durations(steps, time), [torch.stack([q, p])]
    for h in durations[:-1]:
        states.append(_Advance.apply(Sums(kernel), h, states[-1]))
    return EulerFlow(kernel, durations, torch.stack(states).repeat_interleave(2, dim=0))


class _Advance(torch.autograd.Function):
    """One step of q and p, (2, C, D)."""

    @staticmethod
    def forward(ctx: Any, sums: Sums, h: float, state: Tensor) -> Tensor:
        ctx.sums, ctx.h = sums, h
        ctx.save_for_backward(state)
        return torch.stack(advanced(sums, (state[0], state[1]), (state[0], state[1]), h))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        by_rates = through_rates(ctx.sums, ctx.saved_tensors[0], (grad[0], grad[1]), ctx.h)
        return None, None, grad + torch.stack(by_rates)
