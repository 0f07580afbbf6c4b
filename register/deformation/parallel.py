"""Parallel transport of momenta along a geodesic, in the metric of its control points.

With K the kernel matrix at q, velocities v = Kp and w = Kω, and K′[u] the derivative of K as q
moves by u, the transported momenta ω follow

    ω̇ = ½ K⁻¹ (K′[w] p − K′[v] ω) − ½ ∂(pᵀKω)/∂q.

That is ẇ = −Γ(v, w), with the Christoffel symbols read off the geodesic equation.
"""

from dataclasses import replace

import torch
from torch import Tensor

from register import engine
from register.deformation.geodesic import Geodesic
from register.errors import ShapeError

TOLERANCE = 1e-3  # of the kernel norm, which exact transport keeps
FEWEST_STEPS, MOST_STEPS = 4, 256
RIDGE = 1e-10


@torch.no_grad()
def parallel_transport(momenta: Tensor, along: Geodesic) -> Geodesic:
    """Carry (C, D) momenta from the start of a geodesic to its end; return theirs from there.

    Runge-Kutta steps are doubled until the norm holds. It is never rescaled.
    """
    if momenta.shape != along.momenta.shape:
        raise ShapeError("the momenta must be on the control points of the geodesic")
    start = torch.stack([a.double() for a in (along.control_points, along.momenta, momenta)])
    norm, steps = _norm(along.kernel, start), FEWEST_STEPS
    while steps <= MOST_STEPS:
        end = _integrated(along.kernel, start, steps)
        if abs(_norm(along.kernel, end) - norm) <= TOLERANCE * norm:
            return replace(along, control_points=end[0].to(momenta), momenta=end[2].to(momenta))
        steps *= 2
    raise ShapeError("the shapes differ too violently to carry a change from one to the other")


def _integrated(kernel: engine.Kernel, state: Tensor, steps: int) -> Tensor:
    h = 1 / steps
    for _ in range(steps):
        a = _rates(kernel, state)
        b = _rates(kernel, state + h / 2 * a)
        c = _rates(kernel, state + h / 2 * b)
        d = _rates(kernel, state + h * c)
        state = state + h / 6 * (a + 2 * b + 2 * c + d)
    return state


def _rates(kernel: engine.Kernel, state: Tensor) -> Tensor:
    """Return the derivative in time of q, p and ω, (3, C, D)."""
    (q, p, omega), sums = state, engine.Sums(kernel)
    zero, matrix = torch.zeros_like(q), engine.kernel_matrix(kernel, q)
    by_q, v = sums.gradients(q, p, q, p)
    # The gradient of u·∂H/∂q in p is K′[u] p, and that of ω·∂H/∂p in q is ∂(pᵀKω)/∂q.
    twist = sums.hamiltonian_adjoint(q, p, matrix @ omega, zero)[1]
    twist = twist - sums.hamiltonian_adjoint(q, omega, v, zero)[1]
    force = sums.hamiltonian_adjoint(q, p, zero, omega)[0]
    matrix.clamp_(min=1e-30).diagonal().add_(RIDGE)  # subnormal numbers would slow the solve
    return torch.stack([v, -by_q, (torch.linalg.solve(matrix, twist) - force) / 2])


def _norm(kernel: engine.Kernel, state: Tensor) -> float:
    q, _, omega = state
    return float(engine.inner(kernel, q, omega, q, omega).clamp(min=0).sqrt())
