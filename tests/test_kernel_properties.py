"""What theory promises of every kernel norm, on measures that Hypothesis chooses."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import float64

from register.losses import MMD, Currents, Energy, Measure, Sobolev, Varifold

LOSSES = [
    MMD(),
    MMD(0.8, "laplacian"),
    MMD(0.5, "cauchy", (1, 4)),
    Sobolev("20%"),
    Energy(),
    Currents(0.8),
    Varifold(0.8),
]
# Whole numbers make points and directions coincide, which random ones never would.
VECTORS = st.tuples(*[st.integers(-2, 2)] * 3)
ATOMS = st.tuples(VECTORS, st.floats(0.01, 1), VECTORS.filter(any))


@st.composite
def measures(draw):
    atoms = draw(st.lists(ATOMS, min_size=1, max_size=6))
    points, weights, directions = (torch.tensor(p, dtype=float64) for p in zip(*atoms, strict=True))
    return Measure(points, weights / weights.sum(), torch.nn.functional.normalize(directions))


def rows_of(measure, rows):
    return Measure(measure.points[rows], measure.weights[rows], measure.directions[rows])


def split(measure, share):
    doubled = rows_of(measure, [0, *range(len(measure.points))])
    doubled.weights[:2] *= torch.tensor([share, 1 - share], dtype=float64)
    return doubled


def moved(measure, turn, shift):
    skew = torch.linalg.cross(torch.eye(3), torch.tensor([turn]).float()).double()
    rotation = skew.matrix_exp()
    points = measure.points @ rotation + 100 * torch.tensor(shift)
    return replace(measure, points=points, directions=measure.directions @ rotation)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(measures(), measures(), measures(), VECTORS, VECTORS, st.floats(0, 1), st.randoms())
def test_a_kernel_norm_is_a_metric_on_measures(alpha, beta, gamma, turn, shift, share, random):
    order = random.sample(range(len(alpha.points)), len(alpha.points))
    for loss in LOSSES:
        value = loss(alpha, beta).item()
        assert value >= 0 and loss(alpha, alpha) == 0
        for same in [
            (beta, alpha),
            (rows_of(alpha, order), beta),
            (split(alpha, share), beta),
            (moved(alpha, turn, shift), moved(beta, turn, shift)),
        ]:
            assert loss(*same).item() == pytest.approx(value, rel=1e-9, abs=1e-11), loss
        if isinstance(loss.blur, float):  # a relative blur changes with the pair
            assert value**0.5 <= loss(alpha, gamma) ** 0.5 + loss(gamma, beta) ** 0.5 + 1e-7
