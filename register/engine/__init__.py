"""The only code that touches all N × M pairs of points, always in O(N + M) memory."""

from register.engine.backends import lightest, use_backend
from register.engine.kernels import Kernel, cauchy, gaussian, laplacian, matern, power
from register.engine.neighbours import closest_on_cells, nearest, nearest_cells
from register.engine.order import in_order, spatial_order
from register.engine.softmin import plan_average, softmin
from register.engine.sums import Sums, check_pairs, half_square, inner, kernel_matrix, kernel_sum
from register.engine.threads import engine_threads, side_by_side, usable_cores

__all__ = [
    "Kernel",
    "Sums",
    "cauchy",
    "check_pairs",
    "closest_on_cells",
    "engine_threads",
    "gaussian",
    "half_square",
    "in_order",
    "inner",
    "kernel_matrix",
    "kernel_sum",
    "laplacian",
    "lightest",
    "matern",
    "nearest",
    "nearest_cells",
    "plan_average",
    "power",
    "side_by_side",
    "softmin",
    "spatial_order",
    "usable_cores",
    "use_backend",
]
