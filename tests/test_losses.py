"""Measures, kernel norms, landmarks, and the algebra of terms."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
import pyvista as pv
import torch
from torch import float32, float64
from torch.testing import assert_close
from typer.testing import CliRunner

from register import engine, fit, losses, read
from register.errors import OptionError, ShapeError
from register.losses import MMD, Currents, Energy, Landmarks, Measure, Sinkhorn, Sobolev, Varifold
from register.shapes.adapters import as_shape
from register.shapes.shape import Shape
from register_cli.main import app

# Each loss's kernel, from the distance and the cosine between the directions.
KERNELS = {
    "mmd": (MMD(0.8), lambda d, cos: (-(d**2) / 1.28).exp()),
    "energy": (Energy(), lambda d, cos: -d),
    "currents": (Currents(0.8), lambda d, cos: (-(d**2) / 1.28).exp() * cos),
    "varifold": (Varifold(0.8), lambda d, cos: (-(d**2) / 1.28).exp() * cos**2),
    "laplacian": (MMD(0.8, "laplacian"), lambda d, cos: (-d / 0.8).exp()),
    "sobolev": (Sobolev(3**0.5), lambda d, cos: (1 + d) * (-d).exp()),
    "cauchys": (MMD(0.5, "cauchy", (1, 4)), lambda d, cos: 1 / (1 + 4 * d**2) + 4 / (4 + d**2)),
}
EACH_KERNEL = pytest.mark.parametrize("name", KERNELS)


def measure(count, dtype=float64):
    weights = torch.rand(count, dtype=float64) + 0.2
    directions = torch.nn.functional.normalize(torch.randn(count, 3, dtype=float64))
    return Measure(torch.randn(count, 3).to(dtype), weights / weights.sum(), directions)


def gram(name, first, second):
    gaps = first.points.double()[:, None] - second.points.double()
    return KERNELS[name][1](gaps.norm(dim=2), first.directions @ second.directions.T)


def dense(name, source, target):
    def inner(first, second):
        return first.weights @ gram(name, first, second) @ second.weights

    return (inner(source, source) + inner(target, target)) / 2 - inner(source, target)


@EACH_KERNEL
@pytest.mark.parametrize(("dtype", "tolerance"), [(float32, 1e-4), (float64, 1e-11)])
def test_kernel_norms_and_their_gradients_match_the_dense_formula(name, dtype, tolerance):
    source, target = measure(30, dtype), measure(45, dtype)
    parts = ["points", "weights", *(["directions"] if KERNELS[name][0].oriented else [])]
    leaves = [getattr(side, part).requires_grad_() for side in (source, target) for part in parts]
    found, expected = KERNELS[name][0](source, target), dense(name, source, target)
    assert found.dtype is dtype
    assert found.item() == pytest.approx(expected.item(), rel=tolerance)
    gradients = (torch.autograd.grad(value, leaves) for value in (found, expected))
    for ours, theirs in zip(*gradients, strict=True):
        assert (ours - theirs).norm() < tolerance * theirs.norm()


@EACH_KERNEL
@pytest.mark.parametrize(("dtype", "tolerance"), [(float32, 1e-4), (float64, 1e-9)])
def test_many_dimensions_match_the_dense_formula_too(name, dtype, tolerance):
    x, y = (torch.randn(count, 40, dtype=dtype) / 9 for count in (30, 45))
    y[:3] = x[:3]
    source, target = (replace(measure(len(z)), points=z.requires_grad_()) for z in (x, y))
    leaves = x, y, source.weights.requires_grad_(), target.weights.requires_grad_()
    values = KERNELS[name][0](source, target), dense(name, source, target)
    found, expected = ((value, *torch.autograd.grad(value, leaves)) for value in values)
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).norm() < tolerance * theirs.norm()


@pytest.mark.parametrize("name", ["laplacian", "sobolev", "cauchys"])
def test_the_tiled_back_end_agrees(name):
    source, target = measure(10), measure(12)
    x, expected = source.points.requires_grad_(), dense(name, source, target)
    with engine.use_backend("tiled"):
        found = KERNELS[name][0](source, target)
        assert_close(
            (found, *torch.autograd.grad(found, x)), (expected, *torch.autograd.grad(expected, x))
        )


def test_two_diracs():
    x, y = torch.tensor([[0.0, 0.0]]), torch.tensor([[3.0, 4.0]])
    assert MMD(5.0)(x, y).item() == pytest.approx(1 - math.exp(-0.5))
    assert MMD("100%")(x, y).item() == pytest.approx(1 - math.exp(-0.5))
    assert Energy()(x, y).item() == pytest.approx(5)
    assert Landmarks()(x, y).item() == pytest.approx(12.5)


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (MMD(2.5, "laplacian"), 1 - math.exp(-2)),
        (MMD(5.0, "matern"), 1 - (1 + 3**0.5) * math.exp(-(3**0.5))),
        (Sobolev(5.0, "laplacian"), 1 - math.exp(-1)),
        (MMD(2.5, "cauchy", (1, 2)), 2 - 1 / 5 - 1 / 2),
    ],
)
def test_two_diracs_under_other_kernels(loss, expected):
    x, y = torch.tensor([[0.0, 0, 0]]), torch.tensor([[3.0, 4, 0]])
    assert loss(x, y).item() == pytest.approx(expected)


@pytest.mark.parametrize(("kernel", "order", "rate"), [("laplacian", 1, 1), ("matern", 2, 3**0.5)])
def test_sobolev_is_the_norm_of_that_order_in_fourier_space(kernel, order, rate):
    x, y = torch.randn(2, 5, 1, dtype=float64)
    omega = torch.arange(-4000, 4000, 0.05, dtype=float64)
    power = ((1j * x * omega).exp() - (1j * y * omega).exp()).mean(0).abs().square()
    spectrum = (1 + (omega / rate) ** 2) ** -order
    expected = power @ spectrum / spectrum.sum() / 2
    on_an_axis = (torch.nn.functional.pad(points, (0, 2)) for points in (x, y))
    assert Sobolev(1.0, kernel)(*on_an_axis).item() == pytest.approx(expected.item(), rel=2e-3)


@pytest.mark.parametrize("kernel", MMD.kernels)
def test_scales_add_up(kernel):
    source, target = measure(10), measure(12)
    with engine.use_backend("tiled"):  # which compiles nothing
        parts = MMD(0.2, kernel) + MMD(0.4, kernel) + MMD(1.2, kernel)
        assert_close(MMD(0.4, kernel, [0.5, 1, 3])(source, target), parts(source, target))


@EACH_KERNEL
@pytest.mark.parametrize("unbiased", [False, True])
def test_gradients_agree_with_finite_differences(name, unbiased):
    loss, source, target = replace(KERNELS[name][0], unbiased=unbiased), measure(3), measure(4)

    def value(x, a, y, b):
        return loss(Measure(x, a, source.directions), Measure(y, b, target.directions))

    leaves = source.points, source.weights, target.points, target.weights
    assert torch.autograd.gradcheck(value, [leaf.requires_grad_() for leaf in leaves])


@EACH_KERNEL
@pytest.mark.parametrize("weights", [[1 / 3] * 3, [0.5, 0.4, 0.1]])
def test_the_unbiased_estimate_averages_to_the_value_between_the_laws(name, weights):
    """Average over every sample of three draws from one law, and of two from the other."""
    loss, laws, mean = replace(KERNELS[name][0], unbiased=True), (measure(2), measure(2)), 0.0
    for draws in torch.cartesian_prod(*[torch.arange(2)] * 5):
        sides = list(zip(laws, draws.split(3), (weights, [0.5, 0.5]), strict=True))
        samples = [
            Measure(law.points[rows], torch.tensor(w, dtype=float64), law.directions[rows])
            for law, rows, w in sides
        ]
        mean += math.prod(law.weights[rows].prod() for law, rows, _ in sides) * loss(*samples)
    assert_close(mean, dense(name, *laws))


def test_the_unbiased_estimator_refuses_one_point_and_fits(data):
    with pytest.raises(ShapeError, match="at least two points"):
        MMD(unbiased=True)(torch.randn(2, 3), torch.randn(4, 3), [1.0, 0.0])
    with pytest.raises(OptionError, match="not for a fit"):
        fit(data / "curve_source.vtk", data / "curve_target.vtk", Energy(unbiased=True))


def test_the_distance_command_takes_scales_and_the_unbiased_estimator(tmp_path):
    x, y, files = torch.rand(5, 3).double(), torch.rand(6, 3).double(), []
    for name, points in ("x.npy", x), ("y.npy", y):
        np.save(tmp_path / name, points)
        files.append(str(tmp_path / name))
    options = "--loss mmd --blur 0.5 --scales 1 --scales 3 --unbiased --json"
    printed = CliRunner().invoke(app, ["distance", *files, *options.split()]).stdout
    expected = MMD(0.5, scales=(1, 3), unbiased=True)(x, y).item()
    assert json.loads(printed)["value"] == pytest.approx(expected)


@pytest.mark.parametrize("name", ["mmd", "currents", "laplacian", "sobolev"])
def test_sorting_and_skipping_remote_pairs_change_nothing(name):
    source, target = measure(600), measure(601)
    source, target = (replace(m, points=m.points**3 * 5) for m in (source, target))
    leaves = source.points.requires_grad_(), target.weights.requires_grad_()
    found, expected = KERNELS[name][0](source, target), dense(name, source, target)
    assert_close(found, expected, rtol=1e-11, atol=0)
    gradients = (torch.autograd.grad(value, leaves) for value in (found, expected))
    assert_close(*gradients, rtol=0, atol=1e-14)


@pytest.mark.parametrize("name", ["mmd", "laplacian", "sobolev"])
@pytest.mark.parametrize("dtype", [float32, float64])
def test_a_kernel_is_cut_off_only_below_rounding(name, dtype):
    loss, profile = KERNELS[name]
    edge = torch.tensor(loss.radial(loss.blur).squared_range(dtype.itemsize) ** 0.5, dtype=float64)
    assert 1e-4 < profile(edge, 1) / torch.finfo(dtype).eps < 0.2


@pytest.mark.parametrize("loss", ["mmd", "sobolev"])
def test_a_kernel_norm_settles_on_the_small_hippocampus(loss, shared):
    folder = shared / "hippocampus"
    report = fit(folder / "source_small.vtk", folder / "target_small.vtk", loss).report
    assert report["distance"]["after"]["mean"] < 0.002 * report["size"]
    assert report["warnings"] == []


@EACH_KERNEL
@pytest.mark.parametrize("dtype", [float32, float64])
def test_kernel_norms_resolve_nearly_equal_measures_and_are_never_negative(name, dtype):
    loss, source = KERNELS[name][0], measure(200, dtype)
    assert loss(source, source).item() == 0
    for _ in range(10):
        order = torch.randperm(200)
        shuffled = Measure(source.points[order], source.weights[order], source.directions[order])
        assert 0 <= loss(source, shuffled) < 1e-14
    nudged = replace(source, points=source.points + 1e-4 * torch.randn(200, 3))
    expected = dense(name, source, nudged).item()
    assert loss(source, nudged).item() == pytest.approx(expected, rel=1e-3, abs=0)


@EACH_KERNEL
@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [(float64, 1, 1e6), (float32, 1e-8, 0), (float32, 1e8, 0), (float32, 1e-20, 0)],
)
def test_kernel_norms_hold_at_any_origin_and_scale(name, dtype, scale, offset):
    loss = Energy() if name == "energy" else replace(KERNELS[name][0], blur=None)
    sides = measure(30), measure(45)
    moved = [replace(m, points=(m.points * scale + offset).to(dtype)) for m in sides]
    x, moved_x = sides[0].points.requires_grad_(), moved[0].points.requires_grad_()
    expected, found = loss(*sides), loss(*moved) / (scale if name == "energy" else 1)
    assert found.item() == pytest.approx(expected.item(), rel=1e-4)
    (slope,), (moved_slope,) = torch.autograd.grad(expected, x), torch.autograd.grad(found, moved_x)
    assert (moved_slope * scale - slope).norm() < 1e-4 * slope.norm()


def test_turning_a_surface_inside_out_matters_to_currents_alone():
    source = measure(20)
    flipped = replace(source, directions=-source.directions)
    nothing = replace(source, directions=0 * source.directions)
    assert Varifold(0.8)(source, flipped) == 0
    assert_close(Currents(0.8)(source, flipped), 4 * dense("currents", source, nothing))


@pytest.mark.parametrize("loss", [Currents(), Varifold()])
def test_oriented_losses_refuse_bare_points(loss):
    with pytest.raises(ShapeError, match="needs curves, or surfaces"):
        loss(torch.randn(4, 3), torch.randn(4, 3))


@pytest.mark.parametrize("case", [0, 1], ids=["surfaces", "curves"])
def test_currents_and_varifolds_reproduce_deformetrica(shared, case):
    folder = shared / "deformetrica"
    known = json.loads((folder / "values.json").read_text())["distances"][case]
    shapes = [read(folder / known[role]) for role in ("source", "target")]
    sides = [
        Measure.of(s.with_points(s.points[:, : known["dimension"]]), oriented=True, normalise=False)
        for s in shapes
    ]
    for name, kind in ("current", Currents), ("varifold", Varifold):
        value = kind(known["kernel_width"] / 2**0.5)(*sides)
        assert 2 * value.item() == pytest.approx(known[name], rel=1e-6)


def test_landmarks_pair_rows_and_prefer_a_measures_own_landmarks():
    source, target = measure(6), measure(6)
    x = source.points.requires_grad_()
    (gradient,) = torch.autograd.grad(Landmarks()(source, target), x)
    assert_close(gradient, source.weights[:, None] * (x - target.points))
    marks = torch.randn(4, 3, dtype=float64) + 1e6
    marked = replace(source, landmarks=marks), replace(measure(9), landmarks=marks + 2)
    assert Landmarks()(*marked).item() == pytest.approx(6)
    with pytest.raises(ShapeError, match="there are 6 and 9"):
        Landmarks()(source, measure(9))


def centroid_gap(source, target):
    return (source.weights @ source.points - target.weights @ target.points).square().sum()


def test_terms_and_plain_functions_add_and_scale():
    source, target = measure(10), measure(12)
    x = source.points.requires_grad_()
    mmd, energy, gap = (loss(source, target) for loss in (MMD(), Energy(), centroid_gap))
    for loss, expected in [
        (MMD() + Energy(), mmd + energy),
        (2 * MMD() + Energy() * np.float64(0.5), 2 * mmd + energy / 2),
        (np.float64(3) * (MMD() + 2 * Energy()), 3 * mmd + 6 * energy),
        (MMD() + centroid_gap, mmd + gap),
        (centroid_gap + 0 * MMD(), gap),
        (sum([MMD(), Energy(), centroid_gap]), mmd + energy + gap),
    ]:
        found = loss(x, target.points, source.weights, target.weights)
        assert_close(found, expected)
        assert_close(*(torch.autograd.grad(v, x, retain_graph=True) for v in (found, expected)))


def test_a_sum_asks_for_whatever_its_parts_need():
    plain, rich = MMD() + Energy(), Sinkhorn(reach=2.0) + 2 * (Varifold("3%") + Landmarks())
    assert (plain.oriented, plain.paired, plain.blur, plain.reach) == (False, False, None, None)
    assert (rich.oriented, rich.paired, rich.blur, rich.reach) == (True, True, "3%", 2.0)


def test_senseless_combinations_are_refused():
    for factor in -1, math.nan, math.inf:
        with pytest.raises(OptionError, match="cannot be scaled"):
            factor * MMD()
    for other in 1.5, "energy", Energy:
        with pytest.raises(OptionError, match="function of two measures"):
            MMD() + other


def test_losses_by_name():
    assert losses.named("sinkhorn", blur="1%", reach=None) == Sinkhorn("1%")
    assert losses.named("varifold", blur=2.0) == Varifold(2.0)
    assert losses.named("currents", kernel="cauchy") == Currents(kernel="cauchy")
    assert losses.named("sobolev", kernel=None) == Sobolev(kernel="matern")
    with pytest.raises(OptionError, match="one of matern, laplacian, not 'gaussian'"):
        losses.named("sobolev", kernel="gaussian")
    with pytest.raises(OptionError, match="choose from sinkhorn"):
        losses.named("wasserstein")
    with pytest.raises(OptionError, match="mmd loss has no reach"):
        losses.named("mmd", reach=1.0)
    with pytest.raises(OptionError, match="blur must be a positive length"):
        losses.named("currents", blur=-1.0)


@pytest.mark.parametrize("scales", [(), 2.0, [1, 0], [1, math.nan], ["1%"]])
def test_senseless_scales_are_refused(scales):
    with pytest.raises(OptionError, match="scales must be a list of positive numbers"):
        MMD(scales=scales)


CORNERS = np.array([[0.0, 0, 0], [3, 0, 0], [0, 2, 0], [-6, 0, 0]])
TRIANGLES = np.array([[0, 1, 2], [0, 2, 3]])  # of areas 3 and 6
SEGMENTS = np.array([[1, 0], [0, 2]])  # of lengths 3 and 2


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize(
    ("parts", "masses"),
    [
        ({"triangles": TRIANGLES}, [3, 1, 3, 2]),
        ({"segments": SEGMENTS}, [2.5, 1.5, 1, 0]),
        ({}, [1, 1, 1, 1]),
        ({"weights": [1, 0, 2, 5]}, [1, 0, 2, 5]),
        ({"triangles": TRIANGLES, "weights": [1, 0, 2, 5]}, [3, 0, 6, 10]),
    ],
)
def test_shapes_weigh_by_area_length_or_weights(dimension, parts, masses):
    shape = Shape(CORNERS[:, :dimension], **parts)
    assert Measure.of(shape, normalise=False).weights.tolist() == pytest.approx(masses)
    assert Measure.of(shape).weights.tolist() == pytest.approx(np.divide(masses, sum(masses)))


def test_oriented_measures_of_closed_shapes_obey_the_divergence_theorem():
    square = Shape([[0, 0], [2, 0], [2, 2], [0, 2]], segments=[[0, 1], [1, 2], [2, 3], [3, 0]])
    box = as_shape(pv.Cube(x_length=1, y_length=2, z_length=3))
    for shape, volume in (square, 4), (box, 6):
        m = Measure.of(shape, oriented=True, normalise=False)
        flux = m.weights @ (m.points * m.directions).sum(1)
        assert flux.item() == pytest.approx(shape.dimension * volume)


def test_curves_in_space_carry_tangents():
    m = Measure.of(Shape(CORNERS, segments=SEGMENTS), oriented=True)
    assert m.points.tolist() == [[1.5, 0, 0], [0, 1, 0]]
    assert m.directions.tolist() == [[-1, 0, 0], [0, 1, 0]]


def test_a_shape_with_no_area_is_refused():
    with pytest.raises(ShapeError, match="no mass"):
        Measure.of(Shape(CORNERS, np.array([[0, 1, 3]])))
