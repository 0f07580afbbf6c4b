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

from register import losses, read
from register.errors import OptionError, ShapeError
from register.losses import MMD, Currents, Energy, Landmarks, Measure, Sinkhorn, Varifold
from register.shapes.adapters import as_shape
from register.shapes.shape import Shape

# Each loss's kernel, from the distance and the cosine between the directions.
KERNELS = {
    "mmd": (MMD(0.8), lambda d, cos: (-(d**2) / 1.28).exp()),
    "energy": (Energy(), lambda d, cos: -d),
    "currents": (Currents(0.8), lambda d, cos: (-(d**2) / 1.28).exp() * cos),
    "varifold": (Varifold(0.8), lambda d, cos: (-(d**2) / 1.28).exp() * cos**2),
}
EACH_KERNEL = pytest.mark.parametrize("name", KERNELS)


def measure(count, dtype=float64):
    weights = torch.rand(count, dtype=float64) + 0.2
    directions = torch.nn.functional.normalize(torch.randn(count, 3, dtype=float64))
    return Measure(torch.randn(count, 3).to(dtype), weights / weights.sum(), directions)


def dense(name, source, target):
    z = torch.cat([source.points, target.points]).double()
    w = torch.cat([source.weights, -target.weights])
    n = torch.cat([source.directions, target.directions])
    return w @ KERNELS[name][1]((z[:, None] - z[None]).norm(dim=2), n @ n.T) @ w / 2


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


def test_two_diracs():
    x, y = torch.tensor([[0.0, 0.0]]), torch.tensor([[3.0, 4.0]])
    assert MMD(5.0)(x, y).item() == pytest.approx(1 - math.exp(-0.5))
    assert MMD("100%")(x, y).item() == pytest.approx(1 - math.exp(-0.5))
    assert Energy()(x, y).item() == pytest.approx(5)
    assert Landmarks()(x, y).item() == pytest.approx(12.5)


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
    loss, sides = type(KERNELS[name][0])(), (measure(30), measure(45))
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
    with pytest.raises(OptionError, match="choose from sinkhorn"):
        losses.named("wasserstein")
    with pytest.raises(OptionError, match="mmd loss has no reach"):
        losses.named("mmd", reach=1.0)
    with pytest.raises(OptionError, match="blur must be a positive length"):
        losses.named("currents", blur=-1.0)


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
