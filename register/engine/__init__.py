"""The only code that touches all N × M pairs of points, always in O(N + M) memory."""

from register.engine.backends import use_backend
from register.engine.kernels import Kernel, gaussian, power
from register.engine.neighbours import nearest
from register.engine.softmin import plan_average, softmin
from register.engine.sums import (
    hamiltonian_gradient,
    kernel_matrix,
    kernel_sum,
    kernel_sum_jacobian,
)

__all__ = [
    "Kernel",
    "gaussian",
    "hamiltonian_gradient",
    "kernel_matrix",
    "kernel_sum",
    "kernel_sum_jacobian",
    "nearest",
    "plan_average",
    "power",
    "softmin",
    "use_backend",
]
