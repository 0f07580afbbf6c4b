"""Geodesic shooting: conserved quantities, order of accuracy and gradients."""

from itertools import pairwise

import pytest
import torch
from scipy.integrate import solve_ivp
from torch import float64
from torch.testing import assert_close

from register import engine
from register.deformation import hamiltonian, shoot

KERNEL = engine.gaussian(0.7)


def state(count=12):
    q, p = torch.randn(2, count, 3, dtype=float64)
    return 0.6 * q, 0.4 * p


def assert_second_order(error_at):
    errors = [float(error_at(steps)) for steps in (20, 40, 80)]
    assert errors[0] < 0.01
    assert all(coarse > 3.5 * fine for coarse, fine in pairwise(errors))


def test_the_hamiltonian_is_conserved_to_second_order():
    q, p = state()
    energy = hamiltonian(KERNEL, q, p)
    assert_close(energy, (p @ p.T * (-(torch.cdist(q, q) ** 2) / 0.98).exp()).sum() / 2)
    assert_second_order(
        lambda n: abs(hamiltonian(KERNEL, *shoot(KERNEL, q, p, n).end) / energy - 1)
    )


def test_linear_momentum_is_conserved_exactly_and_angular_momentum_to_second_order():
    def spin(q, p):
        return torch.linalg.cross(q, p).sum(0)

    q, p = state()
    assert_close(shoot(KERNEL, q, p, 3).end[1].sum(0), p.sum(0), rtol=0, atol=1e-14)
    assert_second_order(lambda n: (spin(*shoot(KERNEL, q, p, n).end) - spin(q, p)).norm())


def test_points_converge_to_the_exact_flow_at_second_order():
    def rates(_, flat):
        q, p, x = torch.tensor(flat).reshape(3, -1, 3)
        k_qq, k_xq = ((-(torch.cdist(z, q) ** 2) / 0.98).exp() for z in (q, x))
        force = ((p @ p.T * k_qq)[:, :, None] * (q[:, None] - q[None])).sum(1) / 0.49
        return torch.cat([k_qq @ p, force, k_xq @ p]).flatten().numpy()

    (q, p), x = state(), state()[0]
    start = torch.cat([q, p, x]).flatten().numpy()
    exact = torch.tensor(solve_ivp(rates, (0, 1), start, rtol=1e-11, atol=1e-11).y[-36:, -1])
    assert_second_order(lambda n: (shoot(KERNEL, q, p, n).push(x).flatten() - exact).abs().max())


@pytest.mark.parametrize("time", [0.0, 0.37, 1.0, 2.5, -0.8])
def test_one_control_point_goes_straight(time):
    q, p = state(1)
    flow = shoot(KERNEL, q, p, 4, time)
    assert_close(flow.end, torch.stack([q + time * p, p]))
    assert_close(flow.push(q), q + time * p)


def test_the_flow_carries_its_own_control_points_and_leaves_far_points_alone():
    q, p = state()
    flow = shoot(KERNEL, q, p, 5)
    assert_close(flow.push(q), flow.end[0], rtol=0, atol=1e-14)
    assert flow.push(q + 100).equal(q + 100)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (float64, 1e-11)])
def test_pulling_undoes_pushing_to_rounding_even_with_few_steps(dtype, tolerance):
    q, p = (part.to(dtype) for part in state())
    flow, x = shoot(KERNEL, q, p, 5), torch.randn(300, 3, dtype=dtype)
    assert (flow.push(x) - x).abs().max() > 0.5
    assert_close(flow.pull(flow.push(x)), x, rtol=0, atol=tolerance)


@pytest.mark.parametrize("direction", ["push", "pull"])
def test_gradients_reach_control_points_momenta_and_points(direction):
    def move(q, p, x):
        return getattr(shoot(KERNEL, q, p, 3), direction)(x)

    inputs = [t.requires_grad_() for t in (*state(4), state(3)[0])]
    assert torch.autograd.gradcheck(move, inputs, eps=1e-5, fast_mode=True)


def test_stiffness_is_the_steepest_slope_of_the_velocity_times_the_step():
    q, p = state(1)
    offsets = torch.tensor([[0.1, 0, 0], [0, 0.7, 0]], dtype=float64)
    steepest = float(p.norm()) / 0.7 * torch.e**-0.5  # one width from the centre
    assert shoot(KERNEL, q, p, 4).stiffness(offsets) == pytest.approx(steepest / 4)
