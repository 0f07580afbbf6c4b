"""Radial functions k(|d|²) with their derivatives, as `formulas.Profile` defines them."""

import math
from collections.abc import Sequence

from register.engine.formulas import Algebra, Vector

LOG2_E = math.log2(math.e)
TINY = 1e-30  # keeps 1/|d| finite at d = 0, where it only ever multiplies zero


def gaussians(op: Algebra, constants: Sequence[Vector], d2: Vector, count: int) -> list[Vector]:
    """k = Σ w exp(−d² / 2σ²), from the triples (−log₂e / 2σ², log₂ w, −1/σ²)."""
    scales = []
    for start in range(0, len(constants), 3):
        rate, log_weight, slope = constants[start : start + 3]
        terms = [op.exp2(d2 * rate + log_weight)]
        while len(terms) < count:
            terms.append(terms[-1] * slope)
        scales.append(terms)
    return _totals(scales)


def laplacians(op: Algebra, constants: Sequence[Vector], d2: Vector, count: int) -> list[Vector]:
    """k = Σ exp(c |d|), for negative rates c, with no h."""
    length, scales = op.sqrt(d2), []
    for rate in constants:
        k = op.exp2(length * (rate * LOG2_E))
        scales.append([k] if count == 1 else [k, k * rate * op.rsqrt(d2 + TINY)])
    return _totals(scales)


def materns(op: Algebra, constants: Sequence[Vector], d2: Vector, count: int) -> list[Vector]:
    """k = Σ (1 − c |d|) exp(c |d|), for negative rates c, with no h."""
    length, scales = op.sqrt(d2), []
    for rate in constants:
        decay = op.exp2(length * (rate * LOG2_E))
        scales.append([decay - decay * length * rate, decay * (rate * rate * -1.0)][:count])
    return _totals(scales)


def cauchys(op: Algebra, constants: Sequence[Vector], d2: Vector, count: int) -> list[Vector]:
    """k = Σ 1 / (1 + c |d|²), with no h."""
    scales = []
    for rate in constants:
        root = op.rsqrt(d2 * rate + 1.0)
        k = root * root
        scales.append([k, k * k * (rate * -2.0)][:count])
    return _totals(scales)


def distance(op: Algebra, constants: Sequence[Vector], d2: Vector, count: int) -> list[Vector]:
    """k = c |d|. It has no second derivative at zero, so no h."""
    value = op.sqrt(d2) * constants[0]
    return [value] if count == 1 else [value, op.rsqrt(d2 + TINY) * constants[0]]


def square(op: Algebra, constants: Sequence[Vector], d2: Vector, count: int) -> list[Vector]:
    """k = c |d|², with no h."""
    return [d2 * constants[0], constants[0] * 2.0][:count]


def _totals(scales: list[list[Vector]]) -> list[Vector]:
    """Add up k, g and h over the scales of a kernel."""
    return [sum(others, first) for first, *others in zip(*scales, strict=True)]
