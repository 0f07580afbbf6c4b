"""What is computed for one pair of points, written once for every back end.

A formula receives small vectors that support `+ - *`, with a vector of length one
broadcasting as a scalar, and an `Algebra` for the rest. A back end decides what those vectors
are (SIMD registers, symbolic KeOps variables, or tiles of a tensor) and reduces the results
over the columns j of each row i. Throughout, d = x_i − y_j.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Protocol

Vector = Any
Outputs = tuple[Vector, ...]

LARGEST_EXPONENT = 100.0  # 2^100, summed over millions of columns, still fits a float32


class Algebra(Protocol):
    def dot(self, a: Vector, b: Vector) -> Vector: ...
    def outer(self, a: Vector, b: Vector) -> Vector: ...
    def exp2(self, a: Vector) -> Vector: ...
    def sqrt(self, a: Vector) -> Vector: ...
    def rsqrt(self, a: Vector) -> Vector: ...
    def at_most(self, a: Vector, bound: float) -> Vector: ...


# A profile is a radial function k(|d|²). It returns the first `count` of (k, g, h),
# where ∇k = g d and ∇g = h d.
Profile = Callable[[Algebra, Sequence[Vector], Vector, int], list[Vector]]
Radial = Callable[[Vector, int], list[Vector]]


class Formula(NamedTuple):
    """A function of one pair, the radial profile that it uses, and how columns are combined."""

    pair: Callable[..., Outputs]
    profile: Profile
    reduction: Literal["sum", "max"] = "sum"
    remoteness: "Remoteness | None" = None

    def radial(self, op: Algebra, constants: Sequence[Vector]) -> Radial:
        return lambda d, count: self.profile(op, constants, op.dot(d, d), count)

    def evaluate(self, op: Algebra, constants: Sequence[Vector], *variables: Vector) -> Outputs:
        """Apply to a row's variables followed by a column's."""
        return self.pair(op, self.radial(op, constants), *variables)


# A back end may skip the pairs whose remoteness is above a limit. It is a function of each side's
# first two variables, a place and a level. It grows with |d| and falls as a column's level rises,
# so the nearest corner and the highest level of a box of columns bound it for the whole box.
Remoteness = Callable[[Algebra, Radial, Vector, Vector, Vector], Vector]


def squared_gap(op: Algebra, radial: Radial, d: Vector, u: Vector, v: Vector) -> Vector:
    return op.dot(d, d)


def bits_below_one(op: Algebra, radial: Radial, d: Vector, u: Vector, v: Vector) -> Vector:
    """−log₂ P, for the plan defined further down."""
    return ((radial(d, 1)[0] + v) + u) * -1.0


def weighted(op: Algebra, radial: Radial, x: Vector, y: Vector, b: Vector) -> Outputs:
    """k b_j."""
    return (radial(x - y, 1)[0] * b,)


def paired_slope(
    op: Algebra, radial: Radial, x: Vector, a: Vector, y: Vector, b: Vector
) -> Outputs:
    """The gradient of k a_i·b_j in x_i."""
    d = x - y
    return ((radial(d, 2)[1] * op.dot(a, b)) * d,)


def paired_gradient(
    op: Algebra, radial: Radial, x: Vector, a: Vector, y: Vector, b: Vector
) -> Outputs:
    """The gradients of k a_i·b_j in x_i and in a_i. With a = b = p, these are ∂H/∂q and ∂H/∂p."""
    d = x - y
    k, g = radial(d, 2)
    return (g * op.dot(a, b)) * d, k * b


def hamiltonian_adjoint(op: Algebra, radial: Radial, *variables: Vector) -> Outputs:
    """The gradients in q_i and p_i of Σ u·∂H/∂q + v·∂H/∂p: the Hessian of H applied to (u, v)."""
    qi, pi, ui, vi, qj, pj, uj, vj = variables
    d, du = qi - qj, ui - uj
    k, g, h = radial(d, 3)
    momenta, approach = op.dot(pi, pj), op.dot(du, d)
    along_d = g * (op.dot(vi, pj) + op.dot(vj, pi)) + h * (momenta * approach)
    return along_d * d + (g * momenta) * du, k * vj + (g * approach) * pj


def jacobian(op: Algebra, radial: Radial, x: Vector, y: Vector, b: Vector) -> Outputs:
    """k b_j, and its derivative in x_i, row by row."""
    d = x - y
    k, g = radial(d, 2)
    return k * b, op.outer(b, g * d)


# In transport the profile is −cost · log₂e / ε, and the plan is P = 2^(u_i + v_j + k).


def log_plan(op: Algebra, radial: Radial, x: Vector, y: Vector, v: Vector) -> Outputs:
    """log₂ P, before the row's shift u_i."""
    return (radial(x - y, 1)[0] + v,)


def _plan(op: Algebra, k: Vector, u: Vector, v: Vector) -> Vector:
    return op.exp2(op.at_most((k + v) + u, LARGEST_EXPONENT))


def plan(
    op: Algebra, radial: Radial, x: Vector, u: Vector, y: Vector, v: Vector, *values: Vector
) -> Outputs:
    """P, and P times each of a column's values."""
    entry = _plan(op, radial(x - y, 1)[0], u, v)
    return (entry, *(entry * value for value in values))


def plan_slope(op: Algebra, radial: Radial, *variables: Vector) -> Outputs:
    """w_j P and w_j P ∇k: how a weighted sum of soft-mins depends on either side's points."""
    x, u, y, v, w = variables
    d = x - y
    k, g = radial(d, 2)
    entry = _plan(op, k, u, v) * w
    return entry, (entry * g) * d
