"""Solve one transport problem.

Sinkhorn's iteration is gradient ascent on the dual under a diagonal preconditioner, and crawls once
ε is small. L-BFGS under the same preconditioner costs the same two soft-mins a step, and needs a
few dozen steps for thousands.
"""

import torch
from torch import Tensor
from torch.linalg import vecdot

from register.lbfgs import LBFGS, Evaluation
from register.losses.duals import Height, dual_of
from register.losses.problem import Problem, Solution, rounding

HISTORY_NUMBERS = 200_000  # small problems are the most degenerate, and can afford more memory


@torch.no_grad()
def solve(
    problem: Problem, g: Tensor, tolerance: float, most_iterations: int, low: Tensor | None = None
) -> Solution:
    """Climb the dual from g until the residual meets the tolerance. `low` guesses g's soft-min."""
    spent = 0
    if 2 * rounding(torch.float32, problem.radius) < tolerance:
        fast, reliable = _climb(problem.to(torch.float32), g, low, tolerance, most_iterations)
        if reliable or fast.iterations > max(most_iterations, 1):
            return fast
        if fast.iterations > 1:  # or else float32 was too coarse from the start
            g, low, spent = fast.potential, fast.low, fast.iterations
    precise, _ = _climb(problem.to(torch.float64), g, low, tolerance, most_iterations - spent)
    return precise._replace(iterations=precise.iterations + spent)


def _climb(
    problem: Problem, g: Tensor, low: Tensor | None, tolerance: float, most: int
) -> tuple[Solution, bool]:
    """Solve in the points' precision, and say whether that was enough."""
    dual, dtype, iterations = dual_of(problem), problem.x.dtype, 0

    def negated(height: Height) -> Evaluation:
        return Evaluation(
            height.g.flatten(), -height.value, height.marginal.excess.flatten(), height
        )

    def evaluate(point: Tensor) -> Evaluation:
        nonlocal iterations
        if iterations >= most:  # a line search may not overrun the budget
            return current
        iterations += 1
        return negated(dual.after(current.extra, point.view_as(g)))

    current = negated(dual.first(g, low))
    noise = rounding(dtype, _magnitude(problem, current.extra))
    if dtype is torch.float64:  # never ask more than it can give
        tolerance = max(tolerance, 4 * noise)
    optimiser, stuck = (
        LBFGS(min(max(HISTORY_NUMBERS // g.numel(), 10), 200)),
        2 * noise >= tolerance,
    )
    slack = noise * problem.epsilon * g[..., 0].numel()
    while current.extra.residual > tolerance and iterations < most and not stuck:
        diagonal = dual.stride * current.extra.marginal.inverse_curvature().flatten()
        better = optimiser.step(evaluate, current, diagonal.mul, slack)
        current, stuck = better or current, better is None

    top: Height = current.extra
    magnitude, g, low = _magnitude(problem, top), top.g + top.shift, top.low - top.shift
    # One of Sinkhorn's own steps is free, and serves points too light to show in the residual.
    potential = g.add(top.marginal.log_ratio, alpha=dual.stride)
    shifted = magnitude + 2 * float(torch.as_tensor(top.shift).abs().max()) / problem.epsilon
    solution = Solution(potential, low, problem.dual(g, low), top.residual, iterations + 1, shifted)
    return solution, not stuck and 2 * rounding(dtype, magnitude) < tolerance


def _magnitude(problem: Problem, height: Height) -> float:
    sent = (problem.transposed.log_b + problem.penalty.log_sent(height.low)).softmax(-1)
    typical = vecdot(height.marginal.wanted, height.g.abs()) + vecdot(sent, height.low.abs())
    return float(typical.max()) / problem.epsilon + problem.radius


@torch.no_grad()
def solve_symmetric(
    problem: Problem, g: Tensor, tolerance: float, most_iterations: int
) -> Solution:
    """Solve a measure against itself, where f = g and each averaged step halves the error."""
    # A soft-min against itself is at most −ε log b, so the potentials are that small too.
    entropy = torch.xlogy(problem.b, problem.b).sum(-1, keepdim=True) / problem.mass_b
    magnitude = 2 * float(entropy.abs().max()) + problem.radius
    fast = 2 * rounding(torch.float32, magnitude) < tolerance
    problem = problem.to(torch.float32 if fast else torch.float64)
    tolerance = max(tolerance, 4 * rounding(torch.float64, magnitude))
    dual, low, iterations = dual_of(problem), g, 0
    while True:
        low, iterations = problem.softmin(g, (low + g) / 2), iterations + 1
        residual = float(dual.marginal(g, low).misplaced.max())
        if not residual > tolerance or iterations > most_iterations:
            return Solution(g, low, problem.dual(g, low), residual, iterations, magnitude)
        g = problem.penalty.halfway(g, low)
