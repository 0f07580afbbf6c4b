"""Fit a shape model to a new or partial shape: the usual loop, confined to the model's modes.

A pose and scores can mimic each other, most of all on a part of a shape, so they are found
together. Momenta that act like small rigid motions join the modes, and what they take up after
each pass is handed over to the pose.
"""

import time
from dataclasses import replace
from itertools import combinations, combinations_with_replacement

import torch
from torch import Tensor

from register.errors import ShapeError
from register.fitting import Options, Result
from register.fitting.loop import fit_stages
from register.fitting.subspace import Subspace
from register.population.fitter import Fitter, Objects
from register.population.poses import scales
from register.population.template import Template

PASSES = 2  # in which the pose is free, before the one in which only scores are
PRIOR = 0.005  # the weight of half the squared Mahalanobis distance, over the blur squared
EXPLAINED = 0.999  # the modes beyond this share of the variance are left at zero
POSE_SPREAD = 0.1  # as a standard deviation of the motions that stand for the pose
TYPICAL_BLUR = 0.01
RIDGE = 1e-6


def fit_scores(
    fitter: Fitter,
    template: Template,
    subject: Objects,
    mean: Tensor,
    modes: Tensor,
    deviations: Tensor,
) -> Result:
    """Minimise the loss over the momenta `mean` + Σ z · deviation · mode, with a prior on z."""
    if len(subject) != len(template.objects):
        raise ShapeError(f"the model has {len(template.objects)} objects, not {len(subject)}")
    if not len(modes):
        raise ShapeError("the model has no modes to fit: its subjects were all alike")
    started, variances = time.perf_counter(), deviations.square()
    wanted = variances.cumsum(0) - variances < EXPLAINED * variances.sum()
    shapes = (deviations[:, None, None] * modes)[wanted]
    with_motions = torch.cat([shapes, _motions(template, fitter.options)])
    free_passes = 0 if fitter.options.align == "none" else PASSES

    pose, momenta = fitter.align(template, subject), mean
    for basis in [*[with_motions] * free_passes, shapes]:
        pair = fitter.pair(template, subject, pose)
        start = fitter.geodesic(template, momenta, pair)
        subspace = _subspace(template, pose, mean, basis, fitter.device)
        stages = [
            replace(stage, stretch=0.0, energy=PRIOR * fitter.options.stiffness, iterations=4)
            for stage in fitter.schedule(template, pair, draft=basis is with_motions)
        ]
        records = fit_stages(
            pair, fitter.loss, stages, fitter.device, start=start, subspace=subspace
        )
        if basis is with_motions:
            found = records[-1].geodesic
            z = subspace.coordinates(found.momenta)[: len(shapes)].cpu()
            momenta = mean + torch.tensordot(z, shapes, 1)
            shape_alone = replace(template.geodesic(momenta, pose), steps=found.steps)
            pose = fitter.better_pose(pair, found, shape_alone)
    return fitter.result(template, subject, pair, records, started)


def _subspace(
    template: Template, pose: Tensor, mean: Tensor, basis: Tensor, device: torch.device
) -> Subspace:
    """Move the mean and the (B, C, D) basis along with the template."""
    velocities = (template.kernel_matrix @ basis).flatten(1)
    curvature = velocities @ velocities.T / len(mean)  # of the mean squared gap
    curvature.diagonal().add_(PRIOR * TYPICAL_BLUR**2)
    moved = (template.moved_momenta(momenta, pose) for momenta in (mean, basis))
    return Subspace(*(array.to(device) for array in (*moved, curvature)))


def _motions(template: Template, options: Options) -> Tensor:
    """Return momenta whose velocities shift, turn and perhaps stretch the control points."""
    q = template.control_points
    axes = torch.eye(q.shape[1]).to(q)
    fields = [axis.expand_as(q) for axis in axes]
    fields += [4 * q @ (a.outer(b) - b.outer(a)) for a, b in combinations(axes, 2)]
    if options.align == "affine":
        pairs = combinations_with_replacement(axes, 2)
        fields += [2 * q @ (a.outer(b) + b.outer(a)) for a, b in pairs]
    elif scales(options):
        fields += [4 * q]
    matrix = template.kernel_matrix + RIDGE * torch.eye(len(q))
    return POSE_SPREAD * (matrix.inverse() @ torch.stack(fields))
