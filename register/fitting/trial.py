"""Choose between alignments by a quick fit from each.

Rigid gaps cannot tell a galloping horse's head from its tail, but the deformation can: from the
wrong start it has to stretch the source much more, and still ends farther away.
"""

from dataclasses import replace

import torch

from register.fitting import schedule
from register.fitting.figures import Gaps
from register.fitting.loop import fit_stages
from register.fitting.options import Options
from register.fitting.pair import Pair
from register.fitting.plan import plan
from register.fitting.stretch import Stretch
from register.losses import Term
from register.shapes.sampling import Pooling

ADVANTAGE = 1.3  # of the first candidate, which keeps symmetric shapes from turning for nothing


def best_of(candidates: list[Pair], loss: Term, options: Options, device: torch.device) -> Pair:
    if len(candidates) == 1:
        return candidates[0]
    quick = Options(quality="draft", partial=options.partial)
    stages = [replace(s, matchings=6, iterations=3) for s in plan(candidates[0], loss, quick)[:2]]
    scores = [_badness(pair, loss, stages, device) for pair in candidates]
    scores[0] /= ADVANTAGE
    return candidates[scores.index(min(scores))]


def _badness(pair: Pair, loss: Term, stages: schedule.Schedule, device: torch.device) -> float:
    """Return the gap that a fit leaves times the stretch that it needs, each with a small floor."""
    geodesics = [record.geodesic for record in fit_stages(pair, loss, stages, device)]
    arrived = pair.source.after(*geodesics)
    gap = Gaps.between(arrived, pair.target, both_ways=not stages[0].partial, most=1000).mean
    if arrived.landmarks is not None and pair.target.landmarks is not None:
        gap += float((arrived.landmarks - pair.target.landmarks).norm(dim=1).mean())
    stretch = 0.0
    for share, before, after in zip(
        arrived.shares, pair.source.objects, arrived.objects, strict=True
    ):
        pooling = Pooling.of(before, 0.02, 500)
        moved = pooling.measure(after).points
        stretch += share * float(Stretch(pooling.measure(before)).about(moved)[0](moved))
    return (gap + 1e-3) * (stretch + 1e-3)
