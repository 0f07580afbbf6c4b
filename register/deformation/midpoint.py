"""The midpoint rule for control points and for passive points, each with its adjoint.

A fit takes thousands of steps on a few hundred points, where recording each operation for
autograd would cost more than the sums. So a whole integration is one node of the graph.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from register.engine import Sums, lightest
from register.engine.backends import Array

State = tuple[Array, Array]  # q and p, each (C, D)


class Step(NamedTuple):
    duration: float
    start: State
    middle: State

    def move(self, sums: Sums, x: Array) -> tuple[Array, Array]:
        """Return where points are halfway through the step, and how far all of it moves them."""
        halfway = x + self.duration / 2 * sums.values(x, *self.start)
        return halfway, self.duration * sums.values(halfway, *self.middle)


def steps_of(durations: tuple[float, ...], states: Tensor) -> list[Step]:
    pairs = [(state[0], state[1]) for state in lightest(states)]
    return list(map(Step, durations, pairs[::2], pairs[1::2]))


def advanced(sums: Sums, start: State, rates_at: State, h: float) -> State:
    """Return `start` after a time h at the rates of another state."""
    by_q, by_p = sums.gradients(*rates_at, *rates_at)
    return start[0] + h * by_p, start[1] - h * by_q


def through_rates(sums: Sums, state: State, adjoint: State, h: float) -> list[Array]:
    """Return the gradient in `rates_at`, from the gradient in the result of `advanced`."""
    return sums.hamiltonian_adjoint(*state, -h * adjoint[1], h * adjoint[0])


def _sum(*states: Any) -> State:
    first, second = (sum(parts[1:], parts[0]) for parts in zip(*states, strict=True))
    return first, second


class Shoot(torch.autograd.Function):
    """From the initial q and p to a flow's `states`."""

    @staticmethod
    def forward(ctx: Any, sums: Sums, durations: tuple[float, ...], q: Tensor, p: Tensor) -> Tensor:
        states = q.new_empty(max(1, 2 * len(durations)), 2, *q.shape)
        slots = lightest(states)
        slots[0, 0], slots[0, 1] = start = lightest(q), lightest(p)
        for index, h in enumerate(durations):
            slots[2 * index + 1, 0], slots[2 * index + 1, 1] = middle = advanced(
                sums, start, start, h / 2
            )
            if index + 1 < len(durations):  # no point is moved by the state at the very end
                start = advanced(sums, start, middle, h)
                slots[2 * index + 2, 0], slots[2 * index + 2, 1] = start
        ctx.sums, ctx.durations = sums, durations
        ctx.save_for_backward(states)
        return states

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        steps, given = (steps_of(ctx.durations, t) for t in (*ctx.saved_tensors, grad))
        later: list[State] = []  # the gradient in the state after the step, if that is used
        for (h, start, middle), (_, by_start, by_middle) in zip(
            reversed(steps), reversed(given), strict=True
        ):
            by_middle = _sum(by_middle, *(through_rates(ctx.sums, middle, a, h) for a in later))
            by_rates = through_rates(ctx.sums, start, by_middle, h / 2)
            later = [_sum(by_start, by_middle, by_rates, *later)]
        return None, None, *map(torch.as_tensor, later[0] if later else grad[0])


class Push(torch.autograd.Function):
    """From a flow's `states` and passive points to where those end."""

    @staticmethod
    def forward(
        ctx: Any, sums: Sums, durations: tuple[float, ...], states: Tensor, points: Tensor
    ) -> Tensor:
        x, visited = lightest(points), []
        for step in steps_of(durations, states):
            halfway, move = step.move(sums, x)
            if any(ctx.needs_input_grad):
                visited += [torch.as_tensor(x), torch.as_tensor(halfway)]
            x = x + move
        ctx.sums, ctx.durations = sums, durations
        ctx.save_for_backward(states, points, *visited)  # `points`, to catch edits in place
        return torch.as_tensor(x)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        states, _, *visited = ctx.saved_tensors
        needs_states, needs_points = ctx.needs_input_grad[2:]
        by_states = torch.empty_like(states) if needs_states else None
        slots = None if by_states is None else lightest(by_states)
        sums, adjoint = ctx.sums, lightest(grad)

        def through_velocity(slot: int, state: State, by_velocity: Array) -> Array:
            x = lightest(visited[slot])
            if slots is not None:
                slots[slot, 0], slots[slot, 1] = sums.gradients(*state, x, by_velocity)
            return sums.slope(x, by_velocity, *state) if slot or needs_points else 0

        for index, (h, start, middle) in reversed([*enumerate(steps_of(ctx.durations, states))]):
            by_halfway = through_velocity(2 * index + 1, middle, h * adjoint)
            adjoint = adjoint + by_halfway + through_velocity(2 * index, start, h / 2 * by_halfway)
        return None, None, by_states, torch.as_tensor(adjoint) if needs_points else None
