"""Minimum Kantorovich estimation: fit a model's push-forward to data, under any loss."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from register.errors import OptionError
from register.losses.sinkhorn import Sinkhorn
from register.losses.term import Loss, as_measures, as_term


def fit_model(
    model: torch.nn.Module,
    latent: Tensor | Callable[[int], Tensor],
    data: Any,
    loss: Loss | None = None,
    *,
    weights: Any = None,
    steps: int = 300,
    batch_size: int | None = None,
    rate: float = 0.05,
    optimiser: torch.optim.Optimizer | None = None,
) -> list[float]:
    """Minimise loss(model(latent), data) over the model's parameters; return each step's loss.

    Parameters
    ----------
    model : turns n codes into n samples. It is changed in place.
    latent : the codes, or a function that draws n new ones
    data : (M, …) samples, each of which is flattened to a point, in the precision of the model
    loss : `Sinkhorn()` by default
    weights : (M,) of the data, equal by default. Both sides have a mass of one.
    batch_size : how many codes and samples to draw at each step, independently; all by default
    rate : of the default optimiser, Adam, at the first step. It falls to zero along a cosine.
    optimiser : replaces that, and keeps its own rates. Parameters in a group with `maximize=True`,
        such as those of a learned cost, play against the model.
    """
    for name, count in ("steps", steps), ("batch_size", 1 if batch_size is None else batch_size):
        if not (isinstance(count, Integral) and count > 0):
            raise OptionError(f"{name} must be a positive count, not {count!r}")
    term, points = as_term(Sinkhorn() if loss is None else loss), _rows(torch.as_tensor(data))
    _, target = as_measures(torch.zeros(1, points.shape[1]), points, None, weights)
    shares = target.weights / target.weights.sum()
    cuts = shares.cumsum(0)[:-1]  # of [0, 1], into one interval for each sample
    schedule = None
    if optimiser is None:
        optimiser = torch.optim.Adam(model.parameters(), rate)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)

    def draw() -> tuple[Tensor, Tensor, Tensor | None]:
        """Return one step's codes, points and weights."""
        if batch_size is None:
            return latent(len(points)) if callable(latent) else latent, target.points, shares
        chosen = torch.searchsorted(cuts, cuts.new_empty(batch_size).uniform_(), right=True)
        if callable(latent):
            return latent(batch_size), target.points[chosen], None
        return latent[torch.randint(len(latent), (batch_size,))], target.points[chosen], None

    def step(codes: Tensor, y: Tensor, b: Tensor | None) -> float:
        def evaluate() -> float:  # which an optimiser with a line search calls many times
            optimiser.zero_grad()
            x = _rows(model(codes))
            value = term(x, y.to(x), None, b)
            value.backward()
            return value.item()

        value = optimiser.step(evaluate)
        if schedule:
            schedule.step()
        return value

    return [step(*draw()) for _ in range(steps)]


def _rows(samples: Tensor) -> Tensor:
    return samples.flatten(1) if samples.ndim > 1 else samples.reshape(-1, 1)
