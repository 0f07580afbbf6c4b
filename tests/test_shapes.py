"""Cleaning, sampling and measuring shapes."""

from dataclasses import replace

import numpy as np
import pytest
import synthetic as make
import torch
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from register import Shape
from register.errors import OptionError, ShapeError
from register.fitting.stretch import closest_rotations
from register.shapes.closest import closest_points
from register.shapes.curvature import bending
from register.shapes.lengths import in_units
from register.shapes.measure import Measure
from register.shapes.orientation import orient
from register.shapes.remoteness import remoteness
from register.shapes.sampling import Pooling, farthest_points
from register.shapes.support import LONGEST_EDGE, Support


def small(shape):
    """A support is made from shapes of a size near one."""
    return make.placed(shape, 0.25)


def extent(shape):
    mesh = make.polydata(shape).compute_cell_sizes()
    return mesh["Area" if shape.kind == "surface" else "Length"].sum()


@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
@pytest.mark.parametrize("share", [0, 0.5, 1])
@pytest.mark.parametrize("build", [make.sphere, make.ring])
def test_each_closed_piece_is_wound_outward(build, share, scale):
    one = build()
    two = make.with_cells(
        np.r_[one.points, one.points + 5], np.r_[one.cells, one.cells[:, ::-1] + len(one.points)]
    )
    cells, trusted = orient(scale * two.points, make.rewound(two, share).cells)
    corners = np.r_[one.points, one.points][cells]
    assert trusted
    assert (np.linalg.det(corners) > 0).all()
    assert (np.sort(cells) == np.sort(two.cells)).all()


def test_a_sheet_is_wound_one_way_and_several_sheets_are_not_trusted():
    sheet = make.rewound(make.sheet(), 0.5)
    cells, trusted = orient(sheet.points, sheet.cells)
    a, b, c = sheet.points[cells.T]
    assert trusted
    assert len(set(np.sign(np.cross(b - a, c - a)[:, 2]))) == 1
    stack = np.r_[sheet.points, sheet.points + 1], np.r_[cells, cells + len(sheet.points)]
    assert not orient(*stack)[1]


@pytest.mark.parametrize(("share", "step"), [(0.2, 1), (0.8, -1)])
def test_a_space_curve_keeps_the_direction_of_most_of_its_length(share, step):
    curve = make.rewound(make.helix(), share)
    cells, trusted = orient(curve.points, curve.cells)
    assert not trusted
    assert (np.diff(cells) == step).all()


@pytest.mark.parametrize("shape", [make.pebble(1), make.outline(20), make.helix(20)])
def test_refinement_shortens_edges_and_keeps_the_geometry(shape):
    shape = small(shape)
    support = Support.of(shape)
    corners = support.points[support.cells]
    assert len(support.cells) > 4 * len(shape.cells)
    assert (corners - corners.roll(1, 1)).norm(dim=2).max() < 1.001 * LONGEST_EDGE[len(corners[0])]
    assert float(support.areas.sum()) == pytest.approx(extent(shape), rel=1e-5)
    assert make.distances(support.points.double().numpy(), shape).max() < 1e-6
    assert_allclose(support.masses, support.areas / support.areas.sum(), rtol=1e-3)


def with_idle_cells(shape):
    empty = np.zeros_like(shape.cells[:1])
    return make.with_cells(shape.points, np.r_[shape.cells, shape.cells[:9, ::-1], empty])


@pytest.mark.parametrize("shape", [make.pebble(), make.outline()])
@pytest.mark.parametrize(
    "resave", [make.unwelded, make.shuffled, make.with_unused_vertices, with_idle_cells]
)
def test_a_support_does_not_depend_on_how_the_shape_was_saved(shape, resave):
    expected, found = Support.of(small(shape)), Support.of(resave(small(shape)))
    for name in "points", "masses", "directions":
        assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-5)


def test_refinement_interpolates_weights_and_features():
    sheet = small(make.sheet(2))
    x, y, _ = sheet.points.T
    support = Support.of(replace(sheet, weights=1 + x), y[:, None])
    expected = support.areas * (1 + support.points[:, 0])
    assert_allclose(support.masses, expected / expected.sum(), rtol=1e-4)
    assert_allclose(support.features[:, 0], support.points[:, 1], atol=1e-6)


def test_a_densely_scanned_part_of_a_cloud_gets_no_more_mass():
    x = np.r_[np.linspace(-0.5, 0, 2000, endpoint=False), np.linspace(0, 0.5, 200)]
    support = Support.of(Shape(np.c_[x, 0 * x]))
    assert float(support.masses[support.points[:, 0] < 0].sum()) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
@pytest.mark.parametrize("shape", [make.pebble(), make.helix()])
def test_raw_masses_are_areas_or_lengths(shape, scale):
    mass = Measure.of(make.placed(shape, scale), normalise=False).weights.sum().item()
    assert mass / scale ** (len(shape.cells.T) - 1) == pytest.approx(extent(shape))


def test_the_size_is_four_rms_radii_in_any_place():
    assert Measure.of(make.placed(make.ring(), 3, 1e6)).size == pytest.approx(12)


@pytest.mark.parametrize("build", [Support.of, Measure.of])
def test_cells_without_area_are_refused(build):
    with pytest.raises(ShapeError, match="no mass"):
        build(Shape([[0, 0, 0], [1, 0, 0], [2, 0, 0]], [[0, 1, 2]]))


@pytest.mark.parametrize("dimension", [2, 3, 6])
@pytest.mark.parametrize(("radius", "most"), [(0.0, 60), (0.45, 3000)])
def test_farthest_points_agree_with_brute_force(dimension, radius, most):
    points = torch.rand(3000, dimension)
    picks, labels, reached = farthest_points(points, radius, most)
    table = cdist(points, points)
    expected = [int((points - points.mean(0)).norm(dim=1).argmax())]
    gaps = table[expected[0]]
    while gaps.max() > radius and len(expected) < most:
        expected.append(gaps.argmax())
        gaps = np.minimum(gaps, table[expected[-1]])
    assert picks.tolist() == sorted(expected)
    assert_allclose(table[np.arange(len(points)), picks[labels]], gaps, atol=1e-6)
    assert reached == pytest.approx(gaps.max(), rel=1e-5)


def test_farthest_points_never_pick_one_place_twice():
    picks, _, reached = farthest_points(torch.eye(3).repeat(40, 1), 0.0, 10)
    assert (sorted((picks % 3).tolist()), reached) == ([0, 1, 2], 0)


def test_pooling_keeps_the_mass_and_the_centroid():
    support = Support.of(small(make.pebble()))
    samples = Pooling.of(support, 0.01, 100).measure(support)
    assert len(samples.points) == 100
    assert float(samples.weights.sum()) == pytest.approx(1, abs=1e-5)
    assert_allclose(samples.centroid, support.masses @ support.points, atol=1e-6)


@pytest.mark.parametrize(
    "shape", [make.pebble(), make.sheet(), make.outline(), make.helix(), Shape(make.helix().points)]
)
def test_closest_points_agree_with_vtk(shape):
    shape = small(shape)
    support = Support.of(shape)
    queries = support.points[torch.randint(len(support.points), (500,))]
    queries = queries + 0.02 * torch.randn_like(queries)
    found, vertices = closest_points(queries, support)
    excess = (found - queries).norm(dim=1).numpy() - make.distances(queries.double().numpy(), shape)
    assert make.distances(found.double().numpy(), shape).max() < 1e-6
    assert np.quantile(abs(excess), 0.95) < 1e-6
    assert abs(excess).max() < 0.002
    assert (support.points[vertices] - found).norm(dim=1).max() < 0.03


@pytest.mark.parametrize("ball", [make.sphere(4), make.ring()])
def test_bending_is_positive_on_a_ball_and_negative_in_a_dent(ball):
    depth = 0.5 * np.exp(6 * (ball.points[:, :1] - 1))
    support = Support.of(small(ball.with_points(ball.points * (1 - depth))))
    samples = Pooling.of(support, 0.01, 5000).measure(support)
    found, radii = bending(samples, 0.03), samples.points.norm(dim=1)
    assert found[radii.argmin()] < -0.3
    assert_allclose(found[samples.points[:, 0] < 0], np.tanh(4 * 0.03 / 0.25), atol=0.08)


def test_a_plane_does_not_bend():
    support = Support.of(small(make.placed(make.sheet(), make.turn(40))))
    assert bending(Pooling.of(support, 0.02, 1000).measure(support), 0.03).abs().max() < 0.01


@pytest.mark.parametrize(("dimension", "rank"), [(2, 2), (2, 1), (3, 3), (3, 2)])
def test_closest_rotations_agree_with_the_svd(dimension, rank):
    matrices = torch.randn(500, dimension, rank) @ torch.randn(500, rank, dimension)
    u, _, vh = torch.linalg.svd(matrices)
    u[:, :, -1] *= (u @ vh).det()[:, None]
    found = closest_rotations(matrices.permute(1, 2, 0)).permute(2, 0, 1)
    errors = (found - u @ vh).norm(dim=(1, 2))
    assert errors.quantile(0.9) < 2e-3
    assert_allclose(found.det(), 1, atol=0.02)
    assert_allclose((found * matrices).sum((1, 2)), (u @ vh * matrices).sum((1, 2)), rtol=0.01)


@pytest.mark.parametrize("dimension", [2, 3])
def test_a_zero_matrix_gives_no_rotation(dimension):
    found = closest_rotations(torch.zeros(dimension, dimension, 1))
    assert_allclose(found[..., 0], np.eye(dimension), atol=1e-6)


@pytest.mark.parametrize(("length", "value"), [(0.5, 0.5), ("0.5", 0.5), ("1%", 2), (" 5% ", 10)])
def test_lengths_are_absolute_or_a_share_of_the_size(length, value):
    assert in_units(length, 200) == pytest.approx(value)


@pytest.mark.parametrize("length", [0, -1, "0%", "%", "", "1%%", "1 mm", "nan", np.inf, None])
def test_anything_else_is_not_a_length(length):
    with pytest.raises(OptionError, match="blur must be a positive length"):
        in_units(length, 1, "blur")


def test_the_halves_of_a_cracked_surface_still_face_outward():
    ball = make.placed(make.sphere(), 0.25)
    upper = ball.points[ball.triangles].mean(axis=1)[:, 2] > 0
    triangles = np.where(upper[:, None], ball.triangles, ball.triangles[:, ::-1] + len(ball.points))
    support = Support.of(Shape(np.r_[ball.points, 1.001 * ball.points], triangles))
    assert support.outward
    assert ((support.directions * support.points).sum(1) > 0).all()


def test_remoteness_along_a_strip_has_its_closed_form_however_it_bends():
    along = np.linspace(0, 1, 101)
    quads = np.arange(100)[:, None]
    triangles = np.r_[quads + np.array([0, 1, 101]), quads + np.array([1, 102, 101])]
    arc = np.column_stack([np.cos(5 * along), np.sin(5 * along), 0 * along]) / 5
    support = Support.of(Shape(np.r_[arc, arc + np.array([0, 0, 0.01])], triangles))
    position = support.points[:, 1].atan2(support.points[:, 0]).remainder(2 * np.pi) / 5
    expected = ((position - 0.5) ** 2 + 1 / 12).sqrt()
    assert (remoteness(support) - expected / (support.masses @ expected)).abs().max() < 0.05


def test_a_shape_in_pieces_has_no_remoteness():
    ball = make.placed(make.sphere(), 0.1)
    triangles = np.r_[ball.triangles, ball.triangles + len(ball.points)]
    assert remoteness(Support.of(Shape(np.r_[ball.points, ball.points + 0.5], triangles))) is None


@pytest.mark.parametrize(("fibres", "is_bundle"), [(3, False), (12, True)])
def test_many_open_curves_are_a_bundle(fibres, is_bundle):
    points = [(x, fibre / 20, 0) for fibre in range(fibres) for x in (0, 0.5)]
    assert (
        Support.of(Shape(points, segments=np.arange(2 * fibres).reshape(-1, 2))).is_bundle
        == is_bundle
    )
