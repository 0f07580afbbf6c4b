"""Preconditioned L-BFGS, one step at a time, for the Sinkhorn solver and for the momenta."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

SUFFICIENT_DECREASE = 1e-4
MOST_TRIALS = 12


class Evaluation(NamedTuple):
    point: Tensor  # (n,)
    value: float
    gradient: Tensor  # (n,)
    extra: Any = None  # whatever else the objective found on its way


class LBFGS:
    """Remembers curvature between steps, so the objective may drift a little between them."""

    def __init__(self, memory: int) -> None:
        self.memory = memory
        self.moves: list[Tensor] = []
        self.gradient_changes: list[Tensor] = []

    def step(
        self,
        objective: Callable[[Tensor], Evaluation],
        current: Evaluation,
        precondition: Callable[[Tensor], Tensor],
        noise: float = 0.0,
    ) -> Evaluation | None:
        """Return a lower point, or None if there is none along even the preconditioned gradient.

        `precondition` approximates the inverse Hessian; `noise` is the rounding error of a value.
        """
        direction = -self._inverse_hessian(current.gradient, precondition)
        found = _backtrack(objective, current, direction, noise)
        if found is None:
            had_memory = bool(self.moves)
            self.moves, self.gradient_changes = [], []
            return self.step(objective, current, precondition, noise) if had_memory else None
        move, change = found.point - current.point, found.gradient - current.gradient
        if move @ change > 0:
            self.moves = [*self.moves, move][-self.memory :]
            self.gradient_changes = [*self.gradient_changes, change][-self.memory :]
        return found

    def _inverse_hessian(self, vector: Tensor, precondition: Callable[[Tensor], Tensor]) -> Tensor:
        """The two-loop recursion, with each loop written as one triangular solve."""
        if not self.moves:
            return precondition(vector)
        s, y = torch.stack(self.moves), torch.stack(self.gradient_changes)  # (m, n)
        products = s @ y.T
        curvatures = products.diagonal()
        alpha = torch.linalg.solve_triangular(products, (s @ vector)[:, None], upper=True)[:, 0]
        scale = curvatures[-1] / (y[-1] @ precondition(y[-1]))
        result = precondition(vector - alpha @ y) * scale
        excess = (curvatures * alpha - y @ result)[:, None]
        return result + torch.linalg.solve_triangular(products.T, excess, upper=False)[:, 0] @ s


def _backtrack(
    objective: Callable[[Tensor], Evaluation], start: Evaluation, direction: Tensor, noise: float
) -> Evaluation | None:
    slope, length = float(start.gradient @ direction), 1.0
    if not slope < 0:
        return None
    for _ in range(MOST_TRIALS):
        trial = objective(start.point + length * direction)
        rise, expected = trial.value - start.value, slope * length
        if rise <= SUFFICIENT_DECREASE * expected + noise:
            return trial
        # The minimum of the parabola through both values, kept in range; NaN gives the shortest.
        length *= min(0.5, max(0.1, expected / (2 * (expected - rise))))
    return None
