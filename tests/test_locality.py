"""What makes large inputs quick: order, skipped pairs, trees, graphs and merged vertices."""

import numpy as np
import pytest
import synthetic as make
import torch
from numpy.testing import assert_allclose
from scipy.sparse import coo_array, csgraph
from scipy.spatial import KDTree
from torch import float32, float64
from torch.testing import assert_close

from register import Shape, engine
from register.shapes.graphs import components, path_lengths
from register.shapes.support import Support


def ordered(count, dtype=float32):
    points = torch.rand(count, 3, dtype=dtype)
    return points[engine.spatial_order(points)]


def test_the_order_walks_a_lattice_by_neighbours():
    lattice = torch.cartesian_prod(*[torch.arange(8.0)] * 3)[torch.randperm(512)]
    steps = lattice[engine.spatial_order(lattice)].diff(dim=0)
    assert (steps.abs().sum(1) == 1).all()


@pytest.mark.parametrize(("dtype", "error"), [(float32, 3e-5), (float64, 1e-12)])
def test_skipping_remote_pairs_loses_only_rounding_error(dtype, error):
    def both_with_gradients(x, y, b):
        x, y, b = (part.detach().requires_grad_() for part in (x, y, b))
        total = engine.kernel_sum(engine.gaussian([0.02, 0.04]), x, y, b)
        # The tilt puts each row's weight well away from its nearest columns.
        low = engine.softmin(0.002, 2, x, y, 100 * y[:, 0] + b[:, 0])
        return [total, low, *torch.autograd.grad(total.sum() + 1e2 * low.sum(), (x, y, b))]

    inputs = ordered(700, dtype), ordered(1300, dtype), torch.randn(1300, 3, dtype=dtype)
    found = both_with_gradients(*inputs)
    with engine.use_backend("tiled"):
        expected = both_with_gradients(*(part.double() for part in inputs))
    for ours, theirs in zip(found, expected, strict=True):
        assert_close(ours.double(), theirs, rtol=0, atol=error * theirs.abs().max().item())


def test_a_cut_off_kernel_leaves_out_only_what_is_below_its_bound():
    x, ones, kernel = ordered(2000), torch.ones(2000, 3), engine.gaussian(0.08)
    whole, cut = (
        engine.kernel_sum(k, x, x, ones)[:, 0] for k in (kernel, kernel._replace(negligible=0.01))
    )
    entries = engine.kernel_matrix(kernel, x)
    assert (whole - cut).max() > 1e-3
    assert (whole - cut <= (entries * (entries < 0.01)).sum(1) + 1e-4).all()


def test_a_nan_in_a_remote_block_is_not_skipped():
    x, y = ordered(20), ordered(1000) + 50
    y[600, 1] = torch.nan
    assert engine.kernel_sum(engine.gaussian(0.1), x, y, torch.ones(1000, 3)).isnan().all()


@pytest.mark.parametrize("dimension", [2, 3])
def test_nearest_neighbours_in_a_deep_tree(dimension):
    x, y = torch.randn(2, 3000, dimension, dtype=float64).numpy() ** 3
    gaps, indices = engine.nearest(x, y, 4)
    expected = KDTree(y).query(x, 4)
    assert_allclose(gaps, expected[0])
    assert (indices == expected[1]).all()


def test_graphs_agree_with_scipy():
    random = np.random.default_rng(0)
    starts, ends = np.unique(np.sort(random.integers(300, size=(260, 2))), axis=0).T
    lengths, origins = random.uniform(0.1, 1, len(starts)), np.array([0, 7, 299])
    graph = coo_array((lengths, (starts, ends)), shape=(300, 300))
    pieces = csgraph.connected_components(graph, directed=False)[1]
    assert (components(300, starts, ends) == np.unique(pieces, return_index=True)[1][pieces]).all()
    expected = csgraph.dijkstra(graph, directed=False, indices=origins).T
    assert_allclose(path_lengths(300, starts, ends, lengths, origins), expected, rtol=1e-5)


def test_a_dense_mesh_merges_into_a_close_and_outward_one():
    ball = make.placed(make.sphere(5), 0.25)
    support = Support.of(ball, most=2000)
    assert 500 < len(support.points) < len(ball.points) / 2
    assert_allclose(support.points.norm(dim=1), 0.25, atol=1e-3)
    assert float(support.areas.sum()) == pytest.approx(np.pi / 4, rel=0.02)
    assert support.outward and (support.directions * support.points).sum(1).quantile(0.01) > 0.24


def test_a_dense_cloud_keeps_its_weights_when_it_merges():
    points = np.random.default_rng(0).uniform(-0.5, 0.5, (20_000, 2))
    support = Support.of(Shape(points, weights=1 + 2 * (points[:, 0] > 0)), most=1000)
    assert len(support.points) <= 1000
    assert float(support.masses[support.points[:, 0] > 0].sum()) == pytest.approx(0.75, abs=0.01)
