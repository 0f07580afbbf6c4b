"""Populations of small shapes whose modes and growth are known."""

import numpy as np
import torch
from scipy.spatial import procrustes
from synthetic import outline

from register.deformation import Geodesic, shoot

# Uncorrelated, with a mean of zero, and the first is the wider.
AMOUNTS = np.array([[-3, 1], [-2, -1], [-1, -1], [0, 0], [1, -1], [2, -1], [3, 1], [0, 2]]) / 20


def of_two_modes(base, first, second):
    """The base, stretched by one amount and bent by the other."""
    x, y = base.points.T[:2]
    moves = np.c_[first * x, -first * y + second * (x**2 - 0.7), np.zeros_like(x)]
    return base.with_points(base.points + moves[:, : base.dimension])


def outlines():
    """Each has its own number of vertices, so none correspond."""
    return {f"s{k}": of_two_modes(outline(150 + 7 * k), *row) for k, row in enumerate(AMOUNTS)}


def grown(base, time):
    """The base at a time along one geodesic, which also carries it sideways."""
    q = torch.tensor([[1.2, 0.1, 0.0], [-0.9, 0.5, 0.3], [0.0, -0.8, -0.2]]).double()
    p = torch.tensor([[0.3, 0.15, 0.1], [-0.05, 0.25, 0.0], [0.15, -0.1, 0.1]]).double()
    geodesic = Geodesic(q[:, : base.dimension], p[:, : base.dimension], (0.8,), (1.0,), 20)
    flow = shoot(geodesic.kernel, geodesic.control_points, geodesic.momenta, 20, time)
    return base.with_points(flow.push(torch.from_numpy(base.points)).numpy())


def shape_difference(a, b):
    """The RMS gap between paired rows after the best similarity, as a percentage of the size."""
    return 25 * procrustes(a, b)[2] ** 0.5
