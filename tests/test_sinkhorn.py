"""The Sinkhorn divergence, against POT, closed forms and finite differences."""

import math
from dataclasses import replace

import numpy as np
import ot
import pytest
import torch
from torch import float32, float64

from register.errors import ConvergenceWarning, OptionError, ShapeError
from register.losses import Energy, Sinkhorn

pytestmark = [
    pytest.mark.filterwarnings("error::register.errors.ConvergenceWarning"),
]
EACH_PRECISION = pytest.mark.parametrize("dtype", [float32, float64], ids=["float32", "float64"])
EACH_COST = pytest.mark.parametrize("p", [1, 2])
EACH_REACH = pytest.mark.parametrize("reach", [None, 1.5])


def cloud(count, dimension=3):
    """Return points that either precision holds exactly, and uneven weights that sum to one."""
    weights = torch.rand(count, dtype=float64) + 0.2
    return torch.randn(count, dimension).double(), weights / weights.sum()


def pair(n=30, m=41, dimension=3):
    (x, a), (y, b) = cloud(n, dimension), cloud(m, dimension)
    return x, (0.75 * y + 0.5).float().double(), a, b


def pot_cost(x, y, a, b, epsilon, rho, p):
    """Evaluate the primal objective, as it is defined, on POT's plan."""
    cost = (x[:, None] - y[None]).norm(dim=2).numpy() ** p / p
    a, b = a.numpy(), b.numpy()

    def kl(u, v):
        return (u * np.log(np.maximum(u, 1e-300) / v) - u + v).sum()

    options = {"numItermax": 20_000, "stopThr": 1e-11, "warn": False}
    if rho is None:
        plan, penalty = ot.sinkhorn(a, b, cost, epsilon, **options), 0.0
    else:
        plan = ot.sinkhorn_unbalanced(a, b, cost, epsilon, rho, reg_type="kl", **options)
        penalty = rho * (kl(plan.sum(1), a) + kl(plan.sum(0), b))
    return (plan * cost).sum() + epsilon * kl(plan, np.outer(a, b)) + penalty


@EACH_COST
@EACH_REACH
@pytest.mark.parametrize(("dimension", "blur"), [(1, 0.3), (3, 0.6), (40, 3.0)])
def test_agrees_with_pot(p, reach, dimension, blur):
    x, y, a, b = pair(dimension=dimension)
    a, b = (3 * a, 3 * b) if reach is None else (0.5 * a, 2 * b)
    setting = blur**p, reach and reach**p, p
    expected = (
        pot_cost(x, y, a, b, *setting)
        - (pot_cost(x, x, a, a, *setting) + pot_cost(y, y, b, b, *setting)) / 2
        + blur**p / 2 * float(a.sum() - b.sum()) ** 2
    )
    loss = Sinkhorn(blur, p, reach)
    assert replace(loss, tolerance=1e-6)(x, y, a, b).item() == pytest.approx(expected, rel=1e-6)
    for dtype in float32, float64:
        value = loss(x.to(dtype), y.to(dtype), a, b)
        assert value.dtype is dtype
        assert value.item() == pytest.approx(expected, rel=1e-3)


def awkward(name, reach):
    """Return x, y, a and b, the unit of length, and the blur in that unit."""
    x, y, a, b = pair()
    unit, blur = 1.0, 0.3
    match name:
        case "Dirac source":
            x, a = x[:1], a.sum(0, keepdim=True)
        case "Dirac target":
            y, b = y[:1], b.sum(0, keepdim=True)
        case "zero weights":
            a[::2], b[::3] = 0, 0
        case "duplicates":
            x, y = x[:10].repeat(3, 1), y[torch.arange(len(y)) % 7]
        case "far origin":
            x, y = x + 1e6, y + 1e6
        case "tiny" | "vast":
            unit = 1e-6 if name == "tiny" else 1e6
        case "nearly equal":
            y, b, blur = x + 1e-3 * torch.randn_like(x), a.clone(), 1.5
        case "far apart":
            y = y + (1000 if reach is None else 1)
        case "clusters":
            x[:10, 0], y[:30, 0] = x[:10, 0] + 30, y[:30, 0] + 30
        case "light outlier":
            y[0], b[0] = y[0] + 50, b[0] / 200
        case "small blur":
            blur = 0.03
        case "huge blur":
            blur = 100.0
    mass = {"heavy": 1e5, "light": 1e-6}.get(name, 1.0)
    return x * unit, y * unit, mass * a / a.sum(), mass * b / b.sum(), unit, blur


AWKWARD = [
    *("plain", "Dirac source", "Dirac target", "zero weights", "duplicates", "far origin"),
    *("tiny", "vast", "nearly equal", "far apart", "clusters", "light outlier"),
    *("small blur", "huge blur", "heavy", "light"),
]


@EACH_COST
@EACH_REACH
@pytest.mark.parametrize("name", AWKWARD)
def test_values_and_gradients_at_the_defaults(name, p, reach):
    *inputs, unit, blur = awkward(name, reach)
    loss = Sinkhorn(blur * unit, p, reach and reach * unit)
    tight = replace(loss, tolerance=1e-8)
    expected = tight(*inputs).item()
    assert expected > 0

    gradients = []
    for dtype in [float64] if name == "far origin" else [float64, float32]:
        x, y, a, b = (t.clone().requires_grad_() for t in inputs)
        value = loss(x.to(dtype), y.to(dtype), a, b)
        assert value.item() == pytest.approx(expected, rel=1e-3, abs=0)
        gradients.append(torch.autograd.grad(value, (x, y, a, b)))
        assert loss(x.to(dtype), x.to(dtype), a, a).item() == 0

    for k, here in enumerate(inputs):
        gradient = gradients[0][k]
        if k < 2:
            step = unit * (1e-5 if name == "nearly equal" else 1e-3 * min(blur, 1))
            move = step * (gradient / gradient.abs().max() + 0.2 * torch.randn_like(here))
        else:
            change = gradient - (0 if reach else here @ gradient / here.sum())
            if not change.abs().max() > 1e-9 * gradient.abs().max():
                continue  # a balanced Dirac has no other weight to trade with
            move = 1e-4 * here * change / change[here > 0].abs().max()
        for function in tight, loss:
            after, before = (
                function(*inputs[:k], here + sign * move, *inputs[k + 1 :]) for sign in (1, -1)
            )
            for found in gradients:
                slope = float((found[k] * move).sum())
                assert slope == pytest.approx(float(after - before) / 2, rel=0.01, abs=0)
        for found in gradients[1:]:
            assert (found[k] - gradient).norm() < 0.01 * gradient.norm()


@EACH_COST
def test_the_default_blur_holds_still_under_finite_differences(p):
    x, y, _, _ = pair()
    inputs = x[:8].requires_grad_(), y.requires_grad_()
    assert torch.autograd.gradcheck(Sinkhorn(p=p), inputs, eps=1e-5, rtol=0.01, fast_mode=True)


@EACH_REACH
def test_a_weight_of_zero_has_the_gradient_of_adding_mass_there(reach):
    x, y, a, b = pair()
    loss, step = Sinkhorn(0.8, reach=reach), 1e-7
    for side in 0, 1:
        weights = [a.clone(), b.clone()]
        weights[side][1] += weights[side][0]
        weights[side][0] = 0
        before = loss(x, y, *(w.requires_grad_() for w in weights))
        (gradient,) = torch.autograd.grad(before, weights[side])
        weights[side].data[:2] += torch.tensor([step, -step])
        slope = (loss(x, y, *weights) - before).item() / step
        assert float(gradient[0] - gradient[1]) == pytest.approx(slope, rel=0.01)


@EACH_PRECISION
@EACH_COST
@EACH_REACH
def test_equal_and_permuted_measures_are_at_a_minimum_of_zero(dtype, p, reach):
    x, a = cloud(50)
    x, order, loss = x.to(dtype).requires_grad_(), torch.randperm(50), Sinkhorn(0.4, p, reach)
    for y, b in (x.detach(), a), (x.detach()[order], a[order]):
        value = loss(x, y, a, b)
        assert 0 <= value < 1e-10
        assert torch.autograd.grad(value, x)[0].abs().max() < 1e-4


@EACH_PRECISION
@EACH_COST
def test_two_diracs(dtype, p):
    x, y = torch.tensor([[1.0, 2.0]], dtype=dtype), torch.tensor([[4.0, 6.0]], dtype=dtype)
    for blur in 1e-3, 1.0, 1e3, None:
        assert Sinkhorn(blur, p)(x, y).item() == pytest.approx(5**p / p, rel=1e-6)
    for blur, reach in (0.5, 3.0), (3.0, 0.5), (0.01, 1e3):
        total = 2 * reach**p + blur**p
        expected = -total * math.expm1(-(5**p / p) / total)
        assert Sinkhorn(blur, p, reach)(x, y).item() == pytest.approx(expected, rel=1e-5)


@EACH_PRECISION
@pytest.mark.parametrize("gap", [1e-3, 1.0, 1e4])
def test_a_translation_costs_half_its_square_and_pulls_every_point_alike(dtype, gap):
    x, a = cloud(60)
    y = (x + gap).to(dtype).requires_grad_()
    value = Sinkhorn("1%")(x.to(dtype), y, a, a)
    value.backward()
    assert value.item() == pytest.approx(3 * gap**2 / 2, rel=1e-4)
    torch.testing.assert_close(y.grad.double(), gap * a[:, None].expand(60, 3), rtol=1e-2, atol=0)


@EACH_PRECISION
@EACH_COST
def test_a_small_blur_gives_the_wasserstein_cost(dtype, p):
    x, y, a, b = pair(80, 90)
    expected = ot.emd2(a.numpy(), b.numpy(), torch.cdist(x, y).numpy() ** p / p)
    value = Sinkhorn("0.01%" if p == 1 else "0.2%", p)(x.to(dtype), y.to(dtype), a, b)
    assert value.item() == pytest.approx(expected, rel=1e-3)


@EACH_PRECISION
def test_a_huge_blur_gives_the_energy_distance_or_compares_the_means(dtype):
    x, y, a, b = pair()
    inputs = x.to(dtype), y.to(dtype), a, b
    assert Sinkhorn(1e5, 1)(*inputs).item() == pytest.approx(Energy()(*inputs).item(), rel=1e-3)
    means = float((a @ x - b @ y).square().sum()) / 2
    assert Sinkhorn(1e3, 2)(*inputs).item() == pytest.approx(means, rel=1e-3)


@EACH_PRECISION
@pytest.mark.parametrize("leak", [1e-2, 3e-4, 3e-5])
def test_a_little_mass_that_must_cross_a_wide_gap_is_paid_for(dtype, leak):
    x, y, a, b = pair(40, 40)
    y, b = x + 0.05 * y, a.clone()
    x[:20, 0], y[:20, 0] = x[:20, 0] + 30, y[:20, 0] + 30
    b[0], b[-1] = b[0] + leak, b[-1] - leak
    expected = ot.emd2(a.numpy(), b.numpy(), torch.cdist(x, y).numpy() ** 2 / 2)
    value = Sinkhorn(0.02)(x.to(dtype), y.to(dtype), a, b)
    assert value.item() == pytest.approx(expected, rel=1e-3)


@EACH_PRECISION
@EACH_COST
def test_beyond_the_reach_distance_no_longer_matters(dtype, p):
    x, y, a, b = pair()
    x, y, loss = x.to(dtype).requires_grad_(), y.to(dtype), Sinkhorn(0.3, p, 0.5)
    near, far = (loss(x, y + gap, a, 3 * b) for gap in (50, 2000))
    assert near.item() == pytest.approx(far.item(), rel=1e-4)
    slopes = [torch.autograd.grad(value, x)[0] for value in (near, far)]
    assert (slopes[0] - slopes[1]).norm() < 0.01 * slopes[0].norm()


@EACH_PRECISION
def test_a_vast_reach_is_balanced_transport_after_matching_the_masses(dtype):
    x, y, a, b = pair()
    x, y = x.to(dtype).requires_grad_(), y.to(dtype)
    balanced = Sinkhorn(0.3)(x, y, a, b)
    for reach in 1e3, 1e5:
        value = Sinkhorn(0.3, reach=reach)(x, y, a, b)
        assert value.item() == pytest.approx(balanced.item(), rel=1e-3)
    unequal = Sinkhorn(0.3, reach=1e3)(x, y, a, 4 * b)
    assert unequal.item() == pytest.approx(1e6 * (4**0.5 - 1) ** 2, rel=1e-4)
    found, expected = (torch.autograd.grad(value, x)[0] for value in (unequal, 2 * balanced))
    assert (found - expected).norm() < 0.05 * expected.norm()


@EACH_COST
@EACH_REACH
def test_is_symmetric_and_has_the_units_of_the_cost(p, reach):
    x, y, a, b = pair()
    loss = Sinkhorn("4%", p, reach and "30%")
    value = loss(x, y, a, b).item()
    assert loss(y, x, b, a).item() == pytest.approx(value, rel=1e-5)
    for scale in 1e-8, 1e8:
        assert loss(scale * x, scale * y, a, b).item() / scale**p == pytest.approx(value, rel=1e-5)


def test_respects_the_grad_mode_and_leaves_it_alone():
    x, y, a, b = (t.requires_grad_() for t in pair())
    expected = Sinkhorn()(x, y, a, b)
    assert expected.requires_grad and torch.is_grad_enabled()
    for mode in torch.no_grad, torch.inference_mode:
        with mode():
            value = Sinkhorn()(x, y, a, b)
            assert not value.requires_grad and not torch.is_grad_enabled()
        assert value.item() == pytest.approx(expected.item(), rel=1e-6)
    assert not Sinkhorn()(x.detach(), y.detach()).requires_grad


@EACH_REACH
def test_stopping_early_is_reported_and_gives_a_positive_lower_bound(reach):
    inputs = pair(200, 220)
    hurried = Sinkhorn("1%", reach=reach, max_iterations=2)
    early, full = hurried.solve(*inputs), Sinkhorn("1%", reach=reach).solve(*inputs)
    assert full.converged and full.residual <= 1e-5
    assert not early.converged and early.residual > 1e-5
    assert 0 < early.value < full.value
    with pytest.warns(ConvergenceWarning, match="residual"):
        hurried(*inputs)


def test_a_tolerance_beyond_float64_ends_without_claiming_it():
    result = Sinkhorn(tolerance=1e-30).solve(*pair())
    assert not result.converged and result.residual < 1e-12 and result.iterations < 500


@EACH_REACH
def test_a_warm_start_saves_iterations_and_a_bad_one_does_no_harm(reach):
    x, y, a, b = pair(150, 160)
    loss = Sinkhorn(0.2, reach=reach, tolerance=1e-3)
    first = loss.solve(x, y, a, b)
    x = x + 1e-3 * torch.randn_like(x)
    cold, warm = loss.solve(x, y, a, b), loss.solve(x, y, a, b, start=first)
    misled = loss.solve(x, y, a, b, start=Sinkhorn(0.2).solve(30 * x.flip(0), -20 * y))
    assert warm.iterations < cold.iterations / 2
    for result in warm, misled:
        assert result.converged
        assert result.value.item() == pytest.approx(cold.value.item(), rel=1e-4)


def test_takes_arrays_lists_whole_numbers_and_half_precision():
    for points in np.array, list, lambda rows: torch.tensor(rows).half():
        assert Sinkhorn(0.1)(points([[0, 0]]), points([[3, 4]])).item() == pytest.approx(12.5)


@pytest.mark.parametrize(
    "options",
    [
        *({"blur": bad} for bad in (0, -1.0, math.nan, math.inf, "wide", "0%")),
        *({"reach": 0}, {"p": 3}, {"tolerance": 0}, {"tolerance": math.nan}),
        *({"max_iterations": -1}, {"max_iterations": None}),
    ],
    ids=str,
)
def test_bad_options_are_named(options):
    with pytest.raises(OptionError, match=next(iter(options))):
        Sinkhorn(**options)


def test_bad_measures_are_explained():
    x, y, a, b = pair()
    for inputs, message in [
        ((x, y[:, :2]), "source is 3-D and the target 2-D"),
        ((x[0], y), r"source needs \(N, D\) points"),
        ((x, y[:0]), r"target needs \(N, D\) points"),
        ((x, y, a[1:], b), r"\(N,\) weights"),
        ((x / 0, y), "source has a point that is not finite"),
        ((x, y, a, -b), "target's weights"),
        ((x, y, 0 * a, b), "source's weights"),
        ((x, y, a * math.nan, b), "source's weights"),
        ((x, y, a, 2 * b), "masses differ"),
    ]:
        with pytest.raises(ShapeError, match=message):
            Sinkhorn()(*inputs)
    with pytest.raises(ShapeError, match="same numbers of points"):
        Sinkhorn().solve(x, y, start=Sinkhorn().solve(y, x))
