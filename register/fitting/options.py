"""The choices that a user has in a fit."""

import math
from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np
import torch

from register import losses
from register.errors import OptionError
from register.fitting import schedule
from register.losses.term import Loss, Term, as_term
from register.shapes.lengths import Length, in_units

ALIGNMENTS = ("none", "rigid", "similarity", "affine")
FEWEST_FOR_CUDA = 10**9  # pairs; the CPU is done with fewer in about the time CUDA takes to start
LOSS_OPTIONS = ("blur", "reach", "p", "penalty", "kernel", "scales")


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keyword options of `fit`. Lengths are in the target's units, or like "1%" of its size.

    Attributes
    ----------
    model : one geodesic per scale; one geodesic in all; or one Gaussian and the plain loss
    quality : trades time for a closer fit
    align : what is removed before deforming
    any_pose : search all orientations and scales first
    allow_mirror : let that search reflect the source
    partial : the target shows only a part of the source
    stiffness : multiplies the penalties on the deformation
    kernel_width : of the finest stage; nothing smaller is deformed
    weights : the name of a point field that weighs both shapes
    features : names of point fields whose values should match
    device : where the pair reductions run; "auto" is the CPU, since a fit's are small and many
    threads : how many cores to use; torch's number of threads by default
    """

    model: Literal["stages", "geodesic", "textbook"] = "stages"
    quality: Literal["draft", "standard", "fine"] = "standard"
    align: Literal["none", "rigid", "similarity", "affine"] = "rigid"
    any_pose: bool = False
    allow_mirror: bool = False
    partial: bool = False
    stiffness: float = 1.0
    kernel_width: Length | None = None
    weights: str | None = None
    features: tuple[str, ...] = ()
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: int | None = None

    def __post_init__(self) -> None:
        for field in fields(self):  # NumPy's scalars, as from a table of settings, become Python's
            if isinstance(value := getattr(self, field.name), np.generic):
                object.__setattr__(self, field.name, value.item())
        names = self.features if isinstance(self.features, list | tuple) else (self.features,)
        object.__setattr__(self, "features", () if self.features is None else tuple(names))
        for name in ("any_pose", "allow_mirror", "partial"):
            if not isinstance(value := getattr(self, name), bool):
                raise OptionError(f"{name} must be True or False, not {value!r}")
        if not all(isinstance(name, str) for name in self.features):
            raise OptionError("features must be the names of point fields")
        if not isinstance(self.weights, str | None):
            raise OptionError("weights must name a point field; give an array to a Shape itself")
        choices = {"model": schedule.MODELS, "quality": schedule.QUALITIES, "align": ALIGNMENTS}
        for name, known in choices.items():
            if (value := getattr(self, name)) not in list(known):
                raise OptionError(f"{name} must be one of {', '.join(known)}, not {value!r}")
        if not (isinstance(self.stiffness, int | float) and 0 < self.stiffness < math.inf):
            raise OptionError(f"stiffness must be a positive number, not {self.stiffness!r}")
        if self.kernel_width is not None:
            in_units(self.kernel_width, 1.0, "the kernel width")
        if self.allow_mirror and not self.any_pose:
            raise OptionError("only the pose search can mirror: add --any-pose")
        if self.any_pose and self.align == "none":
            raise OptionError("--any-pose is an alignment, so it cannot go with --align none")
        if self.threads is not None and not (isinstance(self.threads, int) and self.threads > 0):
            raise OptionError(f"threads must be a positive count, not {self.threads!r}")
        torch_device(self.device)


def parsed(loss: str | Loss, keywords: dict[str, Any]) -> tuple[Term, Options]:
    """Sort the keywords of a fit into those of its loss and the rest, and check both."""
    others = dict(keywords)
    of_loss = {
        name: value for name in LOSS_OPTIONS if (value := others.pop(name, None)) is not None
    }
    for name in others.keys() - {field.name for field in fields(Options)}:
        raise OptionError(f"there is no option {name!r}")
    if isinstance(loss, str):
        return losses.named(loss, **of_loss), Options(**others)
    for name in of_loss:
        raise OptionError(f"{name} goes with a loss's name; give it to a loss object itself")
    return as_term(loss), Options(**others)


def torch_device(name: str, pairs: int = 0) -> torch.device:
    """Resolve a device's name, for work whose reductions are over that many pairs of points."""
    if name not in ("auto", "cpu", "cuda"):
        raise OptionError(f"device must be one of auto, cpu, cuda, not {name!r}")
    if name == "cuda" and not torch.cuda.is_available():
        raise OptionError("device cuda was asked for, but torch finds no CUDA device")
    if name == "auto":
        name = "cuda" if pairs >= FEWEST_FOR_CUDA and torch.cuda.is_available() else "cpu"
    return torch.device(name)
