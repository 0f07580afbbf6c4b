import math

import pytest
import torch
from torch import float64

from register.lbfgs import LBFGS, MOST_TRIALS, Evaluation


def differentiated(function):
    def objective(point):
        gradient, value = torch.func.grad_and_value(function)(point)
        return Evaluation(point, float(value), gradient)

    return objective


def descend(objective, start, steps, memory=10, precondition=torch.clone):
    optimiser, path = LBFGS(memory), [objective(start)]
    while len(path) <= steps and (found := optimiser.step(objective, path[-1], precondition)):
        path.append(found)
    return optimiser, path


def quadratic(size):
    root = torch.randn(size, size, dtype=float64)
    matrix = root @ root.T + torch.eye(size)
    return matrix, differentiated(lambda x: x @ matrix @ x / 2)


def test_descends_the_rosenbrock_valley_without_ever_rising():
    objective = differentiated(lambda x: (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2)
    _, path = descend(objective, torch.tensor([-1.2, 1.0], dtype=float64), 100)
    values = [evaluation.value for evaluation in path]
    assert values == sorted(values, reverse=True)
    assert path[-1].point.tolist() == pytest.approx([1, 1], abs=1e-6)


def test_an_exact_preconditioner_solves_a_quadratic_in_one_step():
    matrix, objective = quadratic(12)
    _, path = descend(objective, torch.ones(12, dtype=float64), 1, 5, matrix.inverse().matmul)
    assert path[1].point.abs().max() < 1e-12


def test_the_direction_is_that_of_dense_bfgs_over_the_remembered_steps():
    (_, objective), diagonal = quadratic(12), torch.rand(12, dtype=float64) + 0.5
    optimiser, path = descend(objective, torch.ones(12, dtype=float64), 7, 4, diagonal.mul)
    pairs = [
        (new.point - old.point, new.gradient - old.gradient)
        for old, new in zip(path[-5:-1], path[-4:], strict=True)
    ]
    s, y = pairs[-1]
    inverse = diagonal.diag() * (s @ y) / (y @ (diagonal * y))
    for s, y in pairs:
        projection = torch.eye(12) - s.outer(y) / (s @ y)
        inverse = projection @ inverse @ projection.T + s.outer(s) / (s @ y)
    tried = []
    optimiser.step(lambda x: tried.append(x) or objective(x), path[-1], diagonal.mul)
    torch.testing.assert_close(tried[0], path[-1].point - inverse @ path[-1].gradient)


@pytest.mark.parametrize("outside", [math.nan, math.inf])
def test_backs_away_from_where_the_objective_fails(outside):
    objective = differentiated(lambda x: torch.where(x.abs() < 2, 500 * x**2, outside).sum())
    _, path = descend(objective, torch.ones(1, dtype=float64), 10)
    assert path[-1].value < 1e-20


def test_gives_up_at_a_minimum_and_on_a_gradient_that_is_wrong():
    calls = []

    def uphill(x):
        calls.append(x)
        return Evaluation(x, float(x @ x), -x)

    assert len(descend(uphill, torch.ones(3, dtype=float64), 5)[1]) == 1
    assert len(calls) == 1 + MOST_TRIALS
    assert len(descend(quadratic(3)[1], torch.zeros(3, dtype=float64), 5)[1]) == 1


def test_a_rise_within_the_noise_is_accepted():
    def rounded(x):
        return Evaluation(x, 1e-7, x)

    start = Evaluation(torch.full((2,), 1e-4), 0.0, torch.full((2,), 1e-4))
    assert LBFGS(5).step(rounded, start, torch.clone) is None
    assert LBFGS(5).step(rounded, start, torch.clone, noise=1e-6).point.abs().max() == 0
