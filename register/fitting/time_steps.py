"""Choose how many time steps each geodesic takes. With too few, a fit exploits the integrator."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from register.deformation import Flow, Geodesic

STIFFEST = 0.5  # ‖Dv‖ dt: small enough that every step is a contraction, and so invertible
TOLERANCE = 8e-4  # how far doubling the steps may move any vertex, relative to the size
MOST_STEPS = 128


def stable(geodesic: Geodesic, *, everywhere: bool = False, flow: Flow | None = None) -> Geodesic:
    """Add steps until none is too stiff, which rules out folds. Past the limit, deform less.

    The velocity is probed at the control points and, for `everywhere`, also one kernel width away
    along each axis, where a Gaussian is steepest. `flow` saves shooting the geodesic again.
    """
    axes = torch.eye(geodesic.momenta.shape[1]).to(geodesic.momenta) * geodesic.widths[-1]
    offsets = torch.cat([0 * axes[:1], axes, -axes]) if everywhere else 0 * axes[:1]
    while not (excess := (flow or geodesic.flow(axes)).stiffness(offsets) / STIFFEST) <= 1:
        flow = None
        if geodesic.steps < MOST_STEPS:
            steps = math.ceil(geodesic.steps * min(2.0, excess))
            geodesic = replace(geodesic, steps=min(steps, MOST_STEPS))
        else:
            geodesic = replace(geodesic, momenta=geodesic.momenta / 2)
    return geodesic


def accurate(geodesics: list[Geodesic], points: Tensor) -> tuple[list[Geodesic], float]:
    """Add steps until doubling them hardly moves the points; return how far it still does."""
    watched = points
    while True:
        doubled = [replace(geodesic, steps=2 * geodesic.steps) for geodesic in geodesics]
        ends = journey(geodesics, watched)[-1]
        errors = (journey(doubled, watched)[-1] - ends).norm(dim=1)
        if errors.max() < TOLERANCE and watched is not points:
            watched = points
            continue
        open_ = [k for k, geodesic in enumerate(geodesics) if 2 * geodesic.steps <= MOST_STEPS]
        if errors.max() < TOLERANCE or not open_:
            return geodesics, float(errors.max())
        # Later geodesics amplify earlier errors, so blame is measured at the end of the chain.
        worst = errors.topk(min(256, len(errors))).indices
        watched, ends = watched[worst], ends[worst]
        chains = ([*geodesics[:k], doubled[k], *geodesics[k + 1 :]] for k in open_)
        blame = torch.stack([(journey(c, watched)[-1] - ends).norm(dim=1).max() for c in chains])
        k = open_[int(blame.argmax())]
        geodesics = [*geodesics[:k], doubled[k], *geodesics[k + 1 :]]


def journey(geodesics: list[Geodesic], points: Tensor) -> list[Tensor]:
    """Return the points before the first geodesic, and after each."""
    stops = [points]
    for geodesic in geodesics:
        stops.append(geodesic.flow(points).push(stops[-1]))
    return stops
