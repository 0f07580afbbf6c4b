"""The φ-divergences, against their definition, closed forms and known inequalities."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import float64
from torch.testing import assert_close

from register.errors import ShapeError
from register.losses import chi_squared, generalised_kl, hellinger, kl, total_variation

# Each divergence's φ, and its slope at infinity.
ENTROPIES = {
    kl: (lambda s: s * math.log(s) if s else 0, math.inf),
    generalised_kl: (lambda s: s * math.log(s) - s + 1 if s else 1, math.inf),
    total_variation: (lambda s: abs(s - 1), 1),
    chi_squared: (lambda s: (s - 1) ** 2, math.inf),
    hellinger: (lambda s: (s**0.5 - 1) ** 2, 1),
}
EACH = pytest.mark.parametrize("divergence", ENTROPIES)
WEIGHT = st.just(0.0) | st.floats(1e-6, 1e3)
ROWS = st.lists(st.tuples(WEIGHT, WEIGHT), min_size=1, max_size=6)
QUICK = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def columns(rows):
    return torch.tensor(rows, dtype=float64).T


@QUICK
@given(ROWS)
def test_the_definition_with_its_singular_part(rows):
    for divergence, (phi, slope) in ENTROPIES.items():
        expected = sum(b * phi(a / b) if b else slope * a if a else 0 for a, b in rows)
        assert divergence(*columns(rows)).item() == pytest.approx(expected, rel=1e-9, abs=1e-10)


@QUICK
@given(ROWS, st.floats(0.01, 0.99))
def test_order_and_splitting_a_point_change_nothing(rows, share):
    (a, b), *others = rows
    split = [(a * share, b * share), *reversed(others), (a * (1 - share), b * (1 - share))]
    for divergence in ENTROPIES:
        assert_close(divergence(*columns(split)), divergence(*columns(rows)))


@QUICK
@given(ROWS)
def test_symmetry_signs_and_the_classic_inequalities(rows):
    a, b = columns(rows)
    for divergence in total_variation, hellinger:
        assert divergence(a, b) == divergence(b, a)
    for divergence in generalised_kl, total_variation, chi_squared, hellinger:
        assert divergence(a, b) >= divergence(a, a) == 0
    if a.any() and b.any():
        a, b = a / a.sum(), b / b.sum()
        assert hellinger(a, b) <= total_variation(a, b) + 1e-12
        assert total_variation(a, b) ** 2 / 2 <= kl(a, b) + 1e-12  # Pinsker
        assert kl(a, b) <= chi_squared(a, b).log1p() + 1e-12


def test_two_diracs():
    values = [divergence([1, 0], [0, 1]).item() for divergence in ENTROPIES]
    assert values == [math.inf, math.inf, 2, math.inf, 2]


def test_two_gaussians():
    grid = torch.linspace(-20, 20, 8001, dtype=float64)
    a, b, shifted = (
        (-(((grid - mean) / deviation) ** 2) / 2).softmax(0)
        for mean, deviation in [(0, 1), (1, 2), (1, 1)]
    )
    assert kl(a, b).item() == pytest.approx(math.log(2) + (1 + 1) / 8 - 1 / 2)
    assert hellinger(a, b).item() == pytest.approx(2 - 2 * (4 / 5) ** 0.5 * math.exp(-1 / 20))
    assert chi_squared(a, shifted).item() == pytest.approx(math.e - 1)
    assert total_variation(a, shifted).item() == pytest.approx(2 * math.erf(8**-0.5), rel=1e-5)


@EACH
def test_batches_broadcast_and_gradients_agree_with_finite_differences(divergence):
    a, b = torch.rand(3, 4, dtype=float64) + 0.1, torch.rand(4, dtype=float64) + 0.1
    assert_close(divergence(a, b), torch.stack([divergence(row, b) for row in a]))
    assert divergence(a.float(), b.float()).dtype is torch.float32
    assert torch.autograd.gradcheck(divergence, (a.requires_grad_(), b.requires_grad_()))


@EACH
def test_a_zero_weight_is_drawn_up_by_a_finite_gradient(divergence):
    a, b = (torch.tensor(w, requires_grad=True) for w in ([0.0, 0, 1], [0.0, 0.5, 0.5]))
    divergence(a, b).backward()
    assert a.grad.isfinite().all() and b.grad.isfinite().all()
    assert a.grad[1] < 0


@pytest.mark.parametrize(
    ("a", "message"),
    [
        ([1.0], "same points"),
        (1.0, "same points"),
        (torch.ones(2, 2), "same points"),
        ([1.0, -1.0], "not negative"),
        ([1.0, math.nan], "finite"),
        ([1.0, math.inf], "finite"),
    ],
)
def test_senseless_weights_are_refused(a, message):
    with pytest.raises(ShapeError, match=message):
        kl(a, torch.ones(3, 2))
