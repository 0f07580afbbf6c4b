"""What each stage of a fit does, as plain data. Lengths are relative to the target's size."""

from collections.abc import Callable
from dataclasses import dataclass, replace

FIRST_BLUR = 0.075
PARTIAL_REACH = 1.0


@dataclass(frozen=True)
class Stage:
    """One scale of a fit. Reach and the penalties' weights follow the blur b as it falls."""

    blur: float  # b at the stage's last matching
    reach: float  # over b
    widths: tuple[float, ...]  # σ of each Gaussian in the kernel, widest first
    spacing: float  # of the control points, over the narrowest σ
    most_controls: int
    most_samples: int
    matchings: int
    fewest_steps: int  # of the midpoint rule
    stretch: float  # the weight of the stretch penalty, over b²
    energy: float  # the weight of ½ pᵀKp, over b²
    sliding: float = 0.1
    bending: bool = False  # whether curvature is matched too
    emphasis: float = 0.0  # how much more mass a corner has than a flat part, less one
    remoteness: bool = False  # whether distance along the surface to the rest is matched too
    overshoot: float = 0.0
    iterations: int = 4  # of L-BFGS, after each matching
    weights: tuple[float, ...] = (1.0,)  # of the Gaussians
    exact: bool = False
    partial: bool = False  # leave out the samples that the target does not cover
    plain: bool = False
    on_vertices: bool = False  # control points must also serve later stages, with finer samples
    continues: bool = False  # refine the previous stage's geodesic, and do not add one


Schedule = list[Stage]

# fmt: off
_STAGES = [
    #     blur   reach  widths    spacing controls samples matchings steps stretch energy
    Stage(0.05,  12.0,  (0.13,),  0.60,   120,     400,    8,        6,    15.0,   0.06,
          iterations=3),
    Stage(0.028, 5.0,   (0.08,),  0.68,   250,     800,    8,        3,    12.0,   0.15,
          iterations=3, bending=True, emphasis=3.0),
    Stage(0.016, 3.0,   (0.052,), 0.75,   400,     1500,   6,        2,    8.0,    0.5,
          bending=True, emphasis=3.0),
    Stage(0.009, 2.0,   (0.031,), 0.75,   600,     2500,   3,        1,    4.0,    0.8,
          bending=True),
    Stage(0.005, 2.0,   (0.018,), 0.75,   1000,    4000,   4,        1,    1.0,    0.3,
          sliding=0.3, exact=True),
]
# fmt: on
_CLOUD_REACH = (3.0, 1.73, 1.0, 0.7, 0.5)


def for_surfaces() -> Schedule:
    """At first, a tail is kept from a leg beside it by how far out each lies."""
    return [replace(_STAGES[0], remoteness=True), *_STAGES[1:]]


def for_curves() -> Schedule:
    """Along a curve, only its corners can tell where a point belongs, so they pull harder."""
    return [replace(s, emphasis=16.0, sliding=0.4) if s.bending else s for s in _STAGES]


def for_clouds(spacing: float) -> Schedule:
    """Return the stages for bare points whose neighbours are typically `spacing` apart."""
    stages = [
        replace(
            stage,
            reach=reach,
            matchings=12,
            stretch=10,
            energy=3,
            overshoot=0.6,
            iterations=4,
            bending=False,
            exact=False,
        )
        for stage, reach in zip(_STAGES, _CLOUD_REACH, strict=True)
    ]
    last = stages[-1]
    return ending_on(stages, max(last.blur, 0.35 * spacing), max(last.widths[-1], 3 * spacing))


def for_landmarks(spacing: float) -> Schedule:
    """Return the stages for paired points, which are met however far apart they are."""
    stages = [replace(stage, matchings=3, iterations=10, stretch=0.0) for stage in _STAGES]
    return ending_on(stages, width=max(stages[-1].widths[-1], spacing / 2))


def one_geodesic(stages: Schedule) -> Schedule:
    """Fit the same scales with a single geodesic, whose kernel is a sum over them."""
    widths = tuple(stage.widths[0] for stage in stages[:4])
    shares = [(width / widths[0]) ** 1.5 for width in widths]
    weights = tuple(share / sum(shares) for share in shares)
    return [
        replace(
            stage,
            widths=widths,
            weights=weights,
            spacing=0.75,
            most_controls=600,
            matchings=max(stage.matchings, stages[2].matchings),
            iterations=stages[-1].iterations,
            energy=stages[0].energy,
            fewest_steps=6,
            on_vertices=True,
            continues=index > 0,
        )
        for index, stage in enumerate(stages)
    ]


def textbook(stages: Schedule) -> Schedule:
    """Descend on the plain loss plus the energy, with a single geodesic of one Gaussian."""
    return [
        replace(
            stage,
            widths=(stages[1].widths[0],),
            spacing=0.6,
            most_controls=400,
            matchings=1,
            iterations=20,
            fewest_steps=6,
            stretch=0.0,
            energy=0.3,
            plain=True,
            on_vertices=True,
            continues=index > 0,
        )
        for index, stage in enumerate(stages[:3])
    ]


def draft(stages: Schedule) -> Schedule:
    """Skip the fourth stage, and halve the work of the rest in every way."""
    return [
        replace(
            stage,
            most_controls=min(stage.most_controls // 2, 400),
            most_samples=min(stage.most_samples // 2, 1500),
            matchings=max(2, round(0.42 * stage.matchings)),
            fewest_steps=max(1, stage.fewest_steps // 2),
            widths=stages[min(index, 3)].widths,
            iterations=(stage.iterations + 1) // 2,
        )
        for index, stage in enumerate(stages)
        if index != 3
    ]


def fine(stages: Schedule) -> Schedule:
    """Take more steps, and add finer stages: two where there are cells to meet, one for points."""
    last = stages[-1]
    finer = [
        replace(
            last,
            blur=scale * last.blur,
            widths=(scale * last.widths[0],),
            most_controls=4000,
            most_samples=12_000,
            stretch=last.stretch / scale**1.5,  # or else thin parts get crushed
        )
        for scale in (0.6, 0.4)[: 1 + last.exact]
    ]
    return [replace(s, matchings=s.matchings + 2, iterations=6) for s in [*stages, *finer]]


Rewrite = Callable[[Schedule], Schedule]
QUALITIES: dict[str, Rewrite] = {"draft": draft, "standard": list, "fine": fine}
MODELS: dict[str, Rewrite] = {"stages": list, "geodesic": one_geodesic, "textbook": textbook}


def stiffened(stages: Schedule, factor: float) -> Schedule:
    return [replace(s, stretch=s.stretch * factor, energy=s.energy * factor) for s in stages]


def for_partial_target(stages: Schedule) -> Schedule:
    """Shorten the reach, since the two masses no longer have to balance."""
    return [
        replace(s, partial=True, remoteness=False, reach=min(s.reach, PARTIAL_REACH))
        for s in stages
    ]


def ending_on(stages: Schedule, blur: float | None = None, width: float | None = None) -> Schedule:
    """Make the finest blur and kernel width the ones given, and respace the coarser ones."""
    blurs = _respaced([stage.blur for stage in stages], blur)
    scales = sorted({w for stage in stages for w in stage.widths}, reverse=True)
    widths = dict(zip(scales, _respaced(scales, width), strict=True))
    return [
        replace(stage, blur=new_blur, widths=tuple(widths[w] for w in stage.widths))
        for stage, new_blur in zip(stages, blurs, strict=True)
    ]


def _respaced(lengths: list[float], last: float | None) -> list[float]:
    """Scale by factors that grow geometrically from one, and let no length fall below `last`."""
    if last is None:
        return lengths
    factor, intervals = last / lengths[-1], len(lengths) - 1
    coarser = [length * factor ** (k / intervals) for k, length in enumerate(lengths[:-1])]
    return [max(length, last) for length in [*coarser, last]]


def blurs_within(stage: Stage, previous: float) -> list[float]:
    """Return the blur of each matching, falling geometrically from the previous stage's."""
    ratio = max(previous / stage.blur, 1.0)
    return [stage.blur * ratio ** (k / stage.matchings) for k in reversed(range(stage.matchings))]
