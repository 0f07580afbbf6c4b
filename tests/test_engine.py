"""One suite for every back end, against dense float64 torch and its autograd."""

import importlib.util
import math

import numpy as np
import pytest
import torch
from torch import float32, float64

from register import engine

KERNELS = {
    "gaussian": (engine.gaussian(0.7), lambda d: (-(d**2) / (2 * 0.7**2)).exp()),
    "gaussians": (
        engine.gaussian([0.5, 2.0], [3.0, 0.25]),
        lambda d: 3 * (-2 * d**2).exp() + 0.25 * (-(d**2) / 8).exp(),
    ),
    "energy": (engine.power(1, -1.0), lambda d: -d),
}
TOLERANCE = {float32: 1e-5, float64: 1e-13}
EPSILON = 0.3
SIZES = [(37, 53), (1, 1), (1, 20), (17, 1), (16, 16), (19, 2500)]

NEEDS_KEOPS = pytest.mark.skipif(not importlib.util.find_spec("pykeops"), reason="no PyKeOps")
NEEDS_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


class Bench:
    """Makes tensors for one back end, and holds its results to the oracle's."""

    def __init__(self, device, dtype, dimension):
        self.device, self.dtype, self.dimension = device, dtype, dimension

    def random(self, *shape):
        return torch.randn(shape, dtype=self.dtype).to(self.device)

    def points(self, count):
        return self.random(count, self.dimension) / self.dimension**0.5

    def close(self, found, expected):
        assert (found.dtype, found.device.type) == (self.dtype, self.device)
        scale = float(expected.detach().abs().max()) if expected.numel() else 0.0
        limit = TOLERANCE[self.dtype] * max(scale, 1.0)
        torch.testing.assert_close(found.double(), expected, rtol=0, atol=limit)

    def check(self, function, oracle, *inputs, by=None):
        """Compare values, and the gradients in the inputs numbered `by`."""
        by = range(len(inputs)) if by is None else by
        ours = [t.detach().requires_grad_(k in by) for k, t in enumerate(inputs)]
        theirs = [t.detach().double().requires_grad_() for t in inputs]
        found, expected = function(*ours), oracle(*theirs)
        self.close(found, expected)
        if by:
            upstream = self.random(*found.shape)
            found.backward(upstream)
            expected.backward(upstream.double())
        for k in by:
            self.close(ours[k].grad, theirs[k].grad)


@pytest.fixture
def bench(request):
    backend, device, dtype, dimension = request.param
    with engine.use_backend(backend):
        yield Bench(device, dtype, dimension)


def everywhere(name, *cases, also=()):
    """Run (option, dtype, dimension) cases on every back end.

    KeOps takes seconds to compile each formula, so on the CPU it leaves out those under `also`.
    """
    runs = [("numba", "cpu", ()), ("tiled", "cpu", ()), ("keops", "cpu", NEEDS_KEOPS)]
    runs += [("keops", "cuda", NEEDS_CUDA), ("tiled", "cuda", NEEDS_CUDA)]
    parameters = [
        pytest.param(
            (backend, device, dtype, dimension),
            option,
            id=f"{backend}-{device}-{option}-{str(dtype)[6:]}-{dimension}d",
            marks=marks,
        )
        for backend, device, marks in runs
        for option, dtype, dimension in [*cases, *also][
            : len(cases) if (backend, device) == ("keops", "cpu") else None
        ]
    ]
    return pytest.mark.parametrize(("bench", name), parameters, indirect=["bench"])


def distances(x, y):
    return (x[:, None] - y[None]).norm(dim=2)


def sums(name):
    kernel, profile = KERNELS[name]
    return (
        lambda x, y, b: engine.kernel_sum(kernel, x, y, b),
        lambda x, y, b: profile(distances(x, y)) @ b,
    )


def softmins(p, guess=None, epsilon=EPSILON):
    return (
        lambda x, y, h: engine.softmin(epsilon, p, x, y, h, guess),
        lambda x, y, h: -epsilon * (h - distances(x, y) ** p / (p * epsilon)).logsumexp(1),
    )


SUMS = [("gaussian", float32, 3), ("gaussians", float64, 2), ("energy", float32, 3)]
SOFTMINS = [(2, float32, 3), (1, float64, 2)]


@everywhere("name", *SUMS, also=[("energy", float64, 1)])
def test_kernel_sums_and_their_gradients_at_awkward_sizes(bench, name):
    for n, m in SIZES:
        bench.check(*sums(name), bench.points(n), bench.points(m), bench.points(m))


@everywhere("name", ("gaussian", float32, 1), also=[("gaussians", float32, 6)])
def test_kernel_sums_in_other_dimensions(bench, name):
    bench.check(*sums(name), bench.points(21), bench.points(30), bench.random(30, 1), by=[2])


@everywhere("name", ("gaussian", float32, 3))
def test_each_gradient_of_a_kernel_sum_can_be_asked_for_alone(bench, name):
    for k in range(3):
        bench.check(*sums(name), bench.points(20), bench.points(9), bench.points(9), by=[k])


@everywhere("name", *SUMS)
def test_coincident_points_exert_no_force(bench, name):
    x = bench.points(10).repeat(2, 1)
    bench.check(*sums(name), x, x[:15], bench.points(15))


@everywhere("name", ("gaussian", float32, 3), ("gaussians", float64, 2))
def test_gaussians_vanish_far_away(bench, name):
    for gap in 10.0, 1e3, 1e15:
        bench.check(*sums(name), bench.points(5), bench.points(7) + gap, bench.points(7))


@everywhere("name", ("gaussian", float32, 3))
def test_strided_and_expanded_inputs(bench, name):
    x, y = bench.random(3, 25).T, bench.random(40, 6)[::2, ::2]
    bench.check(*sums(name), x, y, bench.points(1).expand(20, 3))


@everywhere("name", ("gaussian", float32, 3))
def test_no_rows_or_no_columns(bench, name):
    for n, m in (0, 5), (5, 0), (0, 0):
        x, y, b = bench.points(n), bench.points(m), bench.points(m)
        bench.check(*sums(name), x, y, b)
        _, jacobian = engine.Sums(KERNELS[name][0]).jacobian(x, y, b)
        bench.close(jacobian, x.new_zeros(n, 3, 3).double())
    bench.check(*softmins(2), bench.points(0), bench.points(5), bench.random(5))
    bench.check(*softmins(2, bench.random(0)), bench.points(0), bench.points(5), bench.random(5))


@everywhere("name", SUMS[0], also=[SUMS[1]])
def test_hamiltonian_gradient_and_its_adjoint(bench, name):
    kernel, profile = KERNELS[name]

    def oracle(q, p):
        squares = (q[:, None] - q[None]).square().sum(2)
        apart = (squares + torch.eye(len(q)).to(q)).sqrt() * (1 - torch.eye(len(q)).to(q))
        energy = (profile(apart) * (p @ p.T)).sum() / 2
        return torch.stack(torch.autograd.grad(energy, (q, p), create_graph=True))

    for count in 1, 2, 45:
        q, p, u, v = (bench.points(count) for _ in range(4))
        state = [part.double().requires_grad_() for part in (q, p)]
        expected = oracle(*state)
        bench.close(torch.stack(engine.Sums(kernel).gradients(q, p, q, p)), expected)
        adjoint = torch.autograd.grad(expected, state, torch.stack([u, v]).double())
        found = engine.Sums(kernel).hamiltonian_adjoint(q, p, u, v)
        bench.close(torch.stack(found), torch.stack(adjoint))


@everywhere("name", ("gaussian", float32, 3), also=[("gaussians", float64, 2)])
def test_kernel_sum_jacobian(bench, name):
    x, y, b = bench.points(19), bench.points(33), bench.points(33)
    expected = torch.autograd.functional.jacobian(
        lambda x: sums(name)[1](x, y.double(), b.double()).sum(0), x.double()
    )
    bench.close(engine.Sums(KERNELS[name][0]).jacobian(x, y, b)[1], expected.transpose(0, 1))


@everywhere("p", *SOFTMINS, also=[(1, float32, 3), (2, float64, 3), (2, float32, 6)])
def test_softmins_and_their_gradients_at_awkward_sizes(bench, p):
    for n, m in SIZES:
        bench.check(*softmins(p), bench.points(n), bench.points(m), bench.random(m))


@everywhere("p", *SOFTMINS)
def test_softmin_ignores_columns_of_no_weight_and_allows_coincident_points(bench, p):
    x, h = bench.points(1500), bench.random(1500)
    h[:1100], h[-1] = -math.inf, -math.inf
    bench.check(*softmins(p), x[1090:1110], x, h)


@everywhere("p", *SOFTMINS)
def test_a_guess_never_changes_the_softmin(bench, p):
    x, y, h = bench.points(23), bench.points(31), bench.random(31)
    exact = engine.softmin(EPSILON, p, x, y, h)
    for error in 0.0, 0.1, 7.0, -7.0, 30.0, -30.0, 1e30, -1e30, math.inf, -math.inf, math.nan:
        one_row = exact.clone()
        one_row[5] += error
        for guess in exact + error, one_row:
            bench.check(*softmins(p, guess), x, y, h, by=[0])


@everywhere("p", *SOFTMINS)
def test_softmin_tends_to_the_nearest_point(bench, p):
    x, y = bench.points(20), bench.points(30) + 5
    found = engine.softmin(1e-15, p, x, y, x.new_zeros(30))
    bench.close(found, distances(x.double(), y.double()).amin(1) ** p / p)


@everywhere("p", (2, float32, 3), also=[(1, float64, 2)])
def test_plan_average(bench, p):
    x, y, h, values = bench.points(21), bench.points(1100), bench.random(1100), bench.points(1100)
    h[::3] = -math.inf
    low, means = engine.plan_average(EPSILON, p, x, y, h, values)
    x, y, h, values = (t.double() for t in (x, y, h, values))
    bench.close(low, softmins(p)[1](x, y, h))
    bench.close(means, (h - distances(x, y) ** p / (p * EPSILON)).softmax(1) @ values)


@everywhere("name", ("gaussian", float32, 3))
def test_a_nan_is_never_hidden(bench, name):
    x, y, b = bench.points(4), bench.points(6), bench.points(6)
    y[2, 1] = math.nan
    assert sums(name)[0](x, y, b).isnan().all()
    assert softmins(2)[0](x, y, b[:, 0]).isnan().all()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_CUDA)])
@pytest.mark.parametrize("dtype", [float32, float64])
def test_64_dimensions_on_the_default_back_end(device, dtype):
    bench = Bench(device, dtype, 64)
    x, y = bench.points(300), bench.points(200)
    bench.check(*sums("gaussian"), x, y, bench.random(200, 2))
    bench.check(*softmins(1), x, y, bench.random(200))
    bench.check(*softmins(2), x, y, bench.random(200))


@pytest.mark.parametrize("name", KERNELS)
def test_kernel_matrix(name):
    x = torch.randn(40, 3, dtype=float64)
    kernel, profile = KERNELS[name]
    expected = profile(distances(x, x))
    torch.testing.assert_close(engine.kernel_matrix(kernel, x), expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize("count", [1, 4, 20])
def test_nearest_neighbours(count):
    x, y = torch.randn(30, 3, dtype=float64), torch.randn(12, 3, dtype=float64)
    gaps, indices = engine.nearest(x.numpy(), y.numpy(), count)
    expected = distances(x, y).sort(dim=1)
    np.testing.assert_allclose(gaps, expected.values[:, :count])
    np.testing.assert_array_equal(indices, expected.indices[:, :count])


def test_inputs_that_would_send_a_kernel_astray_are_refused():
    kernel, x = KERNELS["gaussian"][0], torch.randn(5, 3)
    with pytest.raises(ValueError, match="cannot pair"):
        engine.kernel_sum(kernel, x, x[:, :2], x)
    with pytest.raises(ValueError, match="5 points have 4 weights"):
        engine.kernel_sum(kernel, x, x, x[:4])
    with pytest.raises(ValueError, match="5 points have 4 weights"):
        engine.softmin(1.0, 2, x, x, x[:4, 0])
    for other in x.double(), x.half(), x.long():
        with pytest.raises(TypeError, match="float32"):
            engine.kernel_sum(kernel, other, x, x)
        with pytest.raises(TypeError, match="float32"):
            engine.plan_average(1.0, 2, x, x, x[:, 0], other)
