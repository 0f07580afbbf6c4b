"""Csiszár's φ-divergences between weights a and b on the same points.

    D(a | b) = Σ b φ(a / b) where b > 0, plus φ′∞ Σ a where b = 0, with φ′∞ = lim φ(s) / s.

Each function sums over the last axis, and broadcasts the others. Weights are used as given. At a
zero weight, where KL and Hellinger have infinite slopes, the gradient is finite and of that sign.
"""

import math
from typing import Any

import torch
from torch import Tensor

from register.errors import ShapeError

TINY = 1e-300  # stands for zero under a logarithm, a root or a division


def kl(a: Any, b: Any) -> Tensor:
    """Return Σ a log(a / b): φ = s log s, φ′∞ = ∞. Unequal masses can make it negative."""
    a, b, dtype = _checked(a, b)
    return _log_ratios(a, b).sum(-1).to(dtype)


def generalised_kl(a: Any, b: Any) -> Tensor:
    """Return Σ a log(a / b) − a + b: φ = s log s − s + 1, φ′∞ = ∞."""
    a, b, dtype = _checked(a, b)
    return (_log_ratios(a, b) + (b - a)).clamp(min=0).sum(-1).to(dtype)  # only rounding is below


def total_variation(a: Any, b: Any) -> Tensor:
    """Return Σ |a − b|: φ = |s − 1|, φ′∞ = 1.

    >>> total_variation([1.0, 0.0], [0.0, 1.0])
    tensor(2.)
    """
    a, b, dtype = _checked(a, b)
    return (a - b).abs().sum(-1).to(dtype)


def chi_squared(a: Any, b: Any) -> Tensor:
    """Return Pearson's Σ (a − b)² / b: φ = (s − 1)², φ′∞ = ∞."""
    a, b, dtype = _checked(a, b)
    terms = (a - b) * ((a - b) / b.where(b > 0, 1.0))
    return _infinite_where_singular(terms, a, b).sum(-1).to(dtype)


def hellinger(a: Any, b: Any) -> Tensor:
    """Return the squared Hellinger distance Σ (√a − √b)²: φ = (√s − 1)², φ′∞ = 1."""
    a, b, dtype = _checked(a, b)
    return ((a - b) / (_positive(a).sqrt() + _positive(b).sqrt())).square().sum(-1).to(dtype)


def _log_ratios(a: Tensor, b: Tensor) -> Tensor:
    return _infinite_where_singular(a * (_positive(a).log() - _positive(b).log()), a, b)


def _positive(weights: Tensor) -> Tensor:
    return weights.where(weights > 0, TINY)


def _infinite_where_singular(terms: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return terms.masked_fill((a > 0) & (b == 0), math.inf)


def _checked(a: Any, b: Any) -> tuple[Tensor, Tensor, torch.dtype]:
    """Return both sets of weights in float64, and the precision of the result."""
    dtype = torch.result_type(torch.as_tensor(a), torch.as_tensor(b))
    a, b = (torch.as_tensor(weights, dtype=torch.float64) for weights in (a, b))
    batches = zip(a.shape[-2::-1], b.shape[-2::-1], strict=False)
    if not a.ndim or a.shape[-1:] != b.shape[-1:] or any(1 != m != n != 1 for m, n in batches):
        raise ShapeError(
            f"weights must be on the same points, not {tuple(a.shape)} and {tuple(b.shape)}"
        )
    if not all(((weights >= 0) & weights.isfinite()).all() for weights in (a, b)):
        raise ShapeError("weights must be finite and not negative")
    return a, b, dtype if dtype.is_floating_point else torch.get_default_dtype()
