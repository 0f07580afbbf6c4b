"""Radial functions k(|d|²) with their derivatives, as `formulas.Profile` defines them."""

from collections.abc import Sequence

from register.engine.formulas import Algebra, Vector

TINY = 1e-30  # keeps 1/|d| finite at d = 0, where it only ever multiplies zero


def gaussians(op: Algebra, constants: Sequence[Vector], d2: Vector, count: int) -> list[Vector]:
    """k = Σ w exp(−d² / 2σ²), from the triples (−log₂e / 2σ², log₂ w, −1/σ²)."""
    totals: list[Vector] = []
    for start in range(0, len(constants), 3):
        rate, log_weight, slope = constants[start : start + 3]
        terms = [op.exp2(d2 * rate + log_weight)]
        while len(terms) < count:
            terms.append(terms[-1] * slope)
        totals = [a + b for a, b in zip(totals, terms, strict=True)] if totals else terms
    return totals


def distance(op: Algebra, constants: Sequence[Vector], d2: Vector, count: int) -> list[Vector]:
    """k = c |d|. It has no second derivative at zero, so no h."""
    value = op.sqrt(d2) * constants[0]
    return [value] if count == 1 else [value, op.rsqrt(d2 + TINY) * constants[0]]


def square(op: Algebra, constants: Sequence[Vector], d2: Vector, count: int) -> list[Vector]:
    """k = c |d|², with no h."""
    return [d2 * constants[0], constants[0] * 2.0][:count]
