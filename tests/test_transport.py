"""Sinkhorn as a library: penalties, dual norms, batches, other costs, plans and large inputs."""

import math
from dataclasses import replace

import numpy as np
import ot
import pytest
import torch
from scipy import optimize
from test_sinkhorn import EACH_COST, EACH_PRECISION, cloud, pair
from torch import float64
from torch.testing import assert_close

from register import fit
from register.engine import grounds
from register.errors import OptionError, ShapeError
from register.losses import MMD, W1, Flat, Sinkhorn, multiscale

pytestmark = pytest.mark.filterwarnings("error::register.errors.ConvergenceWarning")
SETTINGS = {"balanced": {}, "kl": {"reach": 1.2}, "tv": {"reach": 0.8, "penalty": "tv"}}
EACH_PENALTY = pytest.mark.parametrize("setting", SETTINGS.values(), ids=SETTINGS)


def costs(x, y, p=2):
    return (x[..., :, None, :] - y[..., None, :, :]).norm(dim=-1) ** p / p


def gradients(loss, *inputs):
    inputs = [part.clone().requires_grad_() for part in inputs]
    value = loss(*inputs)
    return value.detach(), *torch.autograd.grad(value.sum(), inputs)


def assert_near(found, expected, share):
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).norm() <= share * theirs.norm()


def tv_cost(x, y, a, b, epsilon, rho, p):
    """Maximise the full dual over both potentials with SciPy, within the box that TV imposes."""
    c, a, b = costs(x, y, p).numpy(), a.numpy(), b.numpy()

    def negated(z):
        f, g = z[: len(a)], z[len(a) :]
        plan = np.outer(a, b) * np.exp((f[:, None] + g - c) / epsilon)
        value = a @ f + b @ g - epsilon * (plan.sum() - a.sum() * b.sum())
        return -value, np.r_[plan.sum(1) - a, plan.sum(0) - b]

    start, options = np.zeros(len(a) + len(b)), {"ftol": 1e-15, "gtol": 1e-11, "maxiter": 9999}
    bounds = [(-rho, rho)] * len(start)
    return -optimize.minimize(negated, start, jac=True, bounds=bounds, options=options).fun


@EACH_COST
@pytest.mark.parametrize(("reach", "mass"), [(0.3, 1), (0.8, 1), (0.8, 2.5), (3, 0.999), (9, 0.4)])
def test_total_variation_agrees_with_a_convex_solver(p, reach, mass):
    x, y, a, b = pair(12, 15)
    b, setting = mass * b, (0.4**p, reach**p, p)
    expected = (
        tv_cost(x, y, a, b, *setting)
        - (tv_cost(x, x, a, a, *setting) + tv_cost(y, y, b, b, *setting)) / 2
        + setting[0] / 2 * (1 - mass) ** 2
    )
    loss = Sinkhorn(0.4, p, reach, penalty="tv")
    assert loss(x, y, a, b).item() == pytest.approx(expected, rel=1e-5)
    assert loss(x.float(), y.float(), a, b).item() == pytest.approx(expected, rel=1e-3)


@EACH_COST
def test_total_variation_has_the_gradients_of_finite_differences(p):
    x, y, a, b = pair(9, 11)
    inputs = [part.requires_grad_() for part in (x, y, a, 1.3 * b)]
    loss = Sinkhorn(0.4, p, 0.8, penalty="tv", tolerance=1e-9)
    assert torch.autograd.gradcheck(loss, inputs, atol=1e-5, fast_mode=True)


def test_total_variation_leaves_an_outlier_alone():
    x, a = cloud(40)
    y = torch.cat([x + 0.1, x[:10] + 9])
    plan = Sinkhorn(0.1, reach=1.0, penalty="tv").solve(x, y, a, torch.cat([a, a[:10]])).plan
    received = plan.T @ torch.ones(40, dtype=float64)
    assert_close(received, torch.cat([a, 0 * a[:10]]), atol=1e-4, rtol=0)


@EACH_PRECISION
@pytest.mark.parametrize("gap", [0.1, 0.9, 1.1, 50.0])
def test_the_dual_norms_of_two_diracs(dtype, gap):
    x, y = torch.zeros(1, 2, dtype=dtype), torch.tensor([[0.6, 0.8]], dtype=dtype) * gap
    assert W1()(x, y).item() == pytest.approx(gap, rel=1e-6)
    assert Flat(1e-3, reach=0.5)(x, y).item() == pytest.approx(min(gap, 1.0), abs=1.01e-3)


def test_the_flat_norm_is_its_linear_programme():
    """The largest ∫ f d(α − β) over 1-Lipschitz f with |f| ≤ ρ."""
    x, y, a, b = pair(14, 17, 2)
    z, charges = torch.cat([x, y]), np.r_[a.numpy(), -1.4 * b.numpy()]
    differences = (np.eye(31)[:, None] - np.eye(31)).reshape(-1, 31)
    best = optimize.linprog(
        -charges, differences, costs(z, z, 1).numpy().ravel(), bounds=(-0.3, 0.3)
    )
    assert Flat(1e-4, reach=0.3)(x, y, a, 1.4 * b).item() == pytest.approx(-best.fun, rel=2e-3)


def test_the_blur_biases_w1_by_no_more_than_the_entropies():
    """One point against many shows that the larger count belongs in the bound."""
    x, y = torch.zeros(1, 50, dtype=float64), torch.eye(50, dtype=float64)
    assert W1(0.01)(x, y).item() == pytest.approx(1 - 0.01 * math.log(50) / 2)


@pytest.mark.parametrize("loss", ["w1", "flat"])
def test_a_dual_norm_registers_the_small_hippocampus(loss, shared):
    files = (shared / "hippocampus" / f"{side}_small.vtk" for side in ("source", "target"))
    report = fit(*files, loss, reach=2.0 if loss == "flat" else None, quality="draft").report
    assert report["distance"]["after"]["mean"] < 0.005 * report["size"]
    assert report["stages"][-1]["reach"] == (pytest.approx(2) if loss == "flat" else None)


def test_entropic_transport_between_gaussians_on_a_line():
    """The optimal plan is Gaussian, with the covariance c that solves c² + εc = s²t²."""

    def entropic(s, t, epsilon):
        c = (math.hypot(epsilon, 2 * s * t) - epsilon) / 2
        return (s**2 + t**2) / 2 - c - epsilon / 2 * math.log(1 - (c / (s * t)) ** 2)

    grid = torch.linspace(-7, 7, 301, dtype=float64)
    weights, x = (-(grid**2) / 2).softmax(0), grid[:, None]
    for blur in 0.3, 1.0, 3.0:
        own = entropic(1, 1, blur**2) + entropic(2, 2, blur**2)
        expected = 0.5**2 / 2 + entropic(1, 2, blur**2) - own / 2
        found = Sinkhorn(blur)(x, 2 * x + 0.5, weights, weights)
        assert found.item() == pytest.approx(expected, rel=1e-6)


@EACH_COST
@EACH_PENALTY
def test_a_divergence_sees_only_the_measures(p, setting):
    loss = Sinkhorn(0.4, p, **setting)
    for _ in range(3):
        x, y, a, b = pair(int(torch.randint(2, 30, ())), int(torch.randint(2, 30, ())))
        b = b * (1.5 if setting else 1)
        turn, shift = torch.linalg.qr(torch.randn(3, 3).double())[0], torch.randn(3).double()
        order, halves = torch.randperm(len(x)), torch.cat([a[:1] / 2, a[1:], a[:1] / 2])
        value = loss(x, y, a, b).item()
        assert value > 0 == loss(x, x, a, a)
        for same in (
            (y, x, b, a),
            (x @ turn + shift, y @ turn + shift, a, b),
            (x[order], y, a[order], b),
            (torch.cat([x, x[:1]]), y, halves, b),
        ):
            assert loss(*same).item() == pytest.approx(value, rel=1e-5)


def batch(count, *sizes):
    return [torch.stack(parts) for parts in zip(*(pair(*sizes) for _ in range(count)), strict=True)]


@EACH_COST
@EACH_PENALTY
@pytest.mark.parametrize("kept", [0, grounds.MOST_KEPT], ids=["fused", "stored"])
def test_a_batch_is_its_pairs(p, setting, kept, monkeypatch):
    monkeypatch.setattr(grounds, "MOST_KEPT", kept)
    x, y, a, b = batch(3)
    y[1], a[2], b[2] = y[1] + 2, 7 * a[2], 7 * b[2]
    loss = Sinkhorn(0.4, p, **setting)
    apart = [gradients(loss, *one) for one in zip(x, y, a, b, strict=True)]
    assert_near(gradients(loss, x, y, a, b), map(torch.stack, zip(*apart, strict=True)), 1e-3)


@pytest.mark.parametrize(
    "loss", [Sinkhorn(), MMD(), Sinkhorn(reach="30%") + 2 * MMD(), Flat("9%", reach=0.5)], ids=repr
)
def test_a_batch_may_share_one_side_and_percentages_are_of_each_pair(loss):
    x, y, _, _ = batch(3)
    x[1] *= 5
    assert_close(loss(x, y[0]), torch.stack([loss(one, y[0]) for one in x]), rtol=1e-5, atol=0)
    with pytest.raises(ShapeError, match="batch of 3 sources cannot pair with 2"):
        loss(x, y[:2])


@EACH_PRECISION
@EACH_COST
@EACH_PENALTY
@pytest.mark.parametrize("kept", [0, grounds.MOST_KEPT], ids=["recomputed", "stored"])
def test_idle_dimensions_change_nothing(dtype, p, setting, kept, monkeypatch):
    monkeypatch.setattr(grounds, "MOST_KEPT", kept)
    monkeypatch.setattr(grounds, "TILE", 1)
    x, y, a, b = pair()
    y[:3], a[1], a[0] = x[:3], 0, a[0] + a[1]
    lift, loss = torch.linalg.qr(torch.randn(64, 3).double())[0].T, Sinkhorn(0.3, p, **setting)
    lifted = gradients(lambda x, y: loss((x @ lift).to(dtype), (y @ lift).to(dtype), a, b), x, y)
    assert_near(lifted, gradients(lambda x, y: loss(x, y, a, b), x, y), 5e-3)


@EACH_PENALTY
def test_a_cost_of_ones_own_and_a_learned_one_agree_with_moved_points(setting):
    x, y, a, b = pair()
    matrix = torch.randn(3, 2).double()

    def moved(x, y, a, b, m):
        return Sinkhorn(0.5, **setting)(x @ m, y @ m, a, b)

    def own(x, y, a, b, m):
        return Sinkhorn(0.5, cost=lambda x, y: costs(x @ m, y @ m), **setting)(x, y, a, b)

    def learned(x, y, a, b, m):
        return Sinkhorn(0.5, embedding=lambda z: z @ m, **setting)(x, y, a, b)

    expected = gradients(moved, x, y, a, b, matrix)
    for loss in own, learned:
        assert_near(gradients(loss, x, y, a, b, matrix), expected, 1e-3)
        alone = gradients(lambda m: loss(x, y, a, b, m), matrix)  # noqa: B023
        assert_near(alone, expected[::5], 1e-3)


def test_a_cost_that_is_no_power_agrees_with_pot():
    x, y, a, b = pair()

    def cost(x, y):
        return torch.cdist(x, y, p=1).log1p()

    def entropic(x, y, a, b):
        plan = ot.sinkhorn(a, b, cost(x, y), 0.1, stopThr=1e-12, numItermax=10**4, warn=False)
        return (plan * cost(x, y)).sum() + 0.1 * torch.xlogy(plan, plan / a[:, None] / b).sum()

    expected = entropic(x, y, a, b) - (entropic(x, x, a, a) + entropic(y, y, b, b)) / 2
    assert_close(Sinkhorn(0.1, 1, cost=cost)(x, y, a, b), expected, rtol=1e-5, atol=0)


@pytest.mark.parametrize(
    ("cost", "message"),
    [
        (lambda x, y: (x[:, None] - y).relu().sum(2), "symmetric"),
        (lambda x, y: costs(x, y) / 0, "finite"),
        (lambda x, y: costs(x, y).log(), "a point and itself"),
        (lambda x, y: x[:, None] - y, r"gave \(3, 4, 3\) values"),
    ],
)
def test_a_cost_that_will_not_do_is_refused(cost, message):
    with pytest.raises(OptionError, match=message):
        Sinkhorn(cost=cost)(*pair())


def test_a_cost_may_add_a_large_constant_or_make_the_divergence_negative():
    x, y = torch.rand(60, 3), torch.rand(70, 3)
    raised = Sinkhorn(0.1, cost=lambda x, y: 1000 + costs(x, y))
    assert_close(raised(x, y), Sinkhorn(0.1)(x, y), rtol=2e-3, atol=0)
    assert Sinkhorn(cost=lambda x, y: -costs(x, y))(x[:1] * 0, y[:1] * 0 + 1).item() == -1.5


@pytest.mark.parametrize("own_cost", [False, True])
def test_mixed_precision_reaches_a_users_cost_but_not_the_solver(own_cost):
    x, y, layer = torch.rand(60, 64), torch.rand(70, 64), torch.nn.Linear(64, 8)
    cost = (lambda x, y: costs(layer(x).float(), layer(y).float())) if own_cost else None
    loss = Sinkhorn(0.1, cost=cost, max_iterations=200)
    with torch.autocast("cpu"):
        mixed = loss(x.bfloat16(), y.bfloat16())
    assert_close(mixed.float(), loss(x, y), rtol=0.02, atol=0)


@pytest.mark.parametrize("loss", [Sinkhorn(), MMD()], ids=repr)
def test_second_derivatives_are_refused(loss):
    x, y, _, _ = pair()
    with pytest.raises(OptionError, match="no second derivatives"):
        torch.autograd.grad(loss(x.requires_grad_(), y), x, create_graph=True)


def test_a_solve_that_is_cut_short_of_the_digits_it_needs_says_so():
    x, even = torch.rand(40, 3), torch.full((40,), 1 / 40, dtype=float64)
    uneven = (1e-3 * torch.rand(40, dtype=float64)).softmax(0)
    short = Sinkhorn(0.01, max_iterations=10).solve(x, x, uneven, even)
    assert short.residual < 1e-3 and not short.converged


def test_a_warm_start_sees_a_little_mass_that_has_since_crossed_a_gap():
    centres = 10 * torch.eye(4)[torch.arange(40) % 4]
    x, y = (centres + 0.3 * torch.rand(40, 4) for _ in range(2))
    loss, a = Sinkhorn(0.03), torch.full((40,), 1 / 40, dtype=float64)
    start = loss.solve(x, y, a)
    a[:2] += torch.tensor([1e-4, -1e-4])
    assert_close(loss.solve(x, y, a, start=start).value, loss(x, y, a), rtol=5e-3, atol=0)


def test_a_solution_outlives_changes_to_its_inputs():
    x, y, a, b = pair()
    found = Sinkhorn(0.3, reach=1.0).solve(x, y, a, b)
    before = found.barycentric_map(), found.plan @ torch.ones_like(b)
    for part in x, y, a, b:
        part *= 2
    assert_close((found.barycentric_map(), found.plan @ torch.ones_like(b)), before)


@EACH_PENALTY
def test_a_budget_is_kept_without_a_warning(setting):
    inputs = pair(100, 120)
    loss = Sinkhorn(0.1, **setting)
    exact, errors = loss(*inputs), []
    for budget in 1, 10, 40, 150:
        assert replace(loss, iterations=budget).solve(*inputs).iterations <= budget + 1
        errors.append(abs(replace(loss, iterations=budget)(*inputs) / exact - 1))
    assert errors[-1] < 0.01 and errors[-1] < errors[1] < errors[0]


@EACH_COST
@EACH_PENALTY
@pytest.mark.parametrize("batched", [False, True])
def test_the_plan_is_that_of_the_potentials(p, setting, batched):
    x, y, a, b = batch(2) if batched else pair(300, 280)
    found = Sinkhorn(0.5, p, **setting).solve(x, y + 0.5, a, b)
    exponents = found.f[..., None] + found.g[..., None, :] - costs(x, y + 0.5, p)
    dense = a[..., None] * b[..., None, :] * (exponents / 0.5**p).exp()
    assert found.plan.shape == dense.shape
    assert_close(found.plan @ y, dense @ y)
    assert_close(found.plan.T @ torch.ones_like(a), dense.sum(-2))
    assert_close(found.barycentric_map(), dense @ (y + 0.5) / dense.sum(-1, keepdim=True))
    if not setting:
        assert_near((dense.sum(-1), dense.sum(-2)), (a, b), 1e-4)
    with pytest.raises(ShapeError, match="plan cannot take"):
        found.plan @ x


@EACH_PENALTY
@pytest.mark.parametrize(("p", "blur"), [(2, 0.4), (2, 0.08), (1, 0.2)])
def test_merging_points_changes_only_the_start(p, blur, setting, monkeypatch):
    x, y, a, b = pair(1500, 1400, 2)
    loss = Sinkhorn(blur, p, **setting)
    found = gradients(lambda x, y: loss(x, y, a, b), x.float(), y.float())
    monkeypatch.setattr(multiscale, "FEWEST_TO_MERGE", math.inf)
    tight = replace(loss, tolerance=2e-4)
    expected = gradients(lambda x, y: tight(x, y, a, b), x.float(), y.float())
    assert_near(found[:1], expected[:1], 1e-4)
    assert_near(found[1:], expected[1:], 1e-2)
