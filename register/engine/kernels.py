"""Radial kernels: a profile with the numbers that it needs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from register.engine import formulas, profiles
from register.engine.profiles import LOG2_E


class Kernel(NamedTuple):
    profile: formulas.Profile
    constants: tuple[float, ...]
    widest: float = math.inf  # σ, if the kernel falls at least as fast as that Gaussian
    negligible: float = 0.0  # the share of its peak below which it may be cut off, beyond rounding
    decay_length: float = math.inf  # ℓ, if it falls at least as fast as (1 + d/ℓ) exp(−d/ℓ)

    def squared_range(self, itemsize: int) -> float:
        """Return the |d|² beyond which the kernel adds nothing to floats of that many bytes."""
        rounding = 2.0**-26 if itemsize == 4 else 2.0**-55
        fall = -math.log(max(self.negligible, rounding))
        lengths = fall + 4  # 1 + d/ℓ stays below e⁴ that far out
        return min(2 * self.widest**2 * fall, (self.decay_length * lengths) ** 2)


def gaussian(widths: float | Sequence[float], weights: Sequence[float] | None = None) -> Kernel:
    """Return Σ weight · exp(−d² / 2 width²). The weights are positive, and one by default."""
    widths = list(widths) if isinstance(widths, Sequence) else [widths]
    constants: list[float] = []
    for width, weight in zip(widths, weights or [1.0] * len(widths), strict=True):
        constants += [-LOG2_E / (2 * width**2), math.log2(weight), -1 / width**2]
    return Kernel(profiles.gaussians, tuple(constants), max(widths))


def laplacian(widths: Sequence[float]) -> Kernel:
    """Return Σ exp(−d / width), the Matérn kernels of smoothness 1/2."""
    rates = tuple(-1 / width for width in widths)
    return Kernel(profiles.laplacians, rates, decay_length=max(widths))


def matern(widths: Sequence[float]) -> Kernel:
    """Return Σ (1 + √3 d / width) exp(−√3 d / width), the Matérn kernels of smoothness 3/2."""
    rates = tuple(-math.sqrt(3) / width for width in widths)
    return Kernel(profiles.materns, rates, decay_length=-1 / max(rates))


def cauchy(widths: Sequence[float]) -> Kernel:
    """Return Σ 1 / (1 + d² / width²)."""
    return Kernel(profiles.cauchys, tuple(1 / width**2 for width in widths))


def power(p: int, factor: float) -> Kernel:
    """Return factor · |d|^p, for p = 1 or 2."""
    return Kernel({1: profiles.distance, 2: profiles.square}[p], (factor,))
