"""Deformetrica's control points and momenta, as transforms."""

import math
import os
import re
import warnings
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import torch

from register.deformation import Geodesic, Transform
from register.deformation.archive import MOST_STEPS
from register.errors import FileError, OptionError, ResultWarning, ShapeError
from register.io.guards import blaming, first_bytes, parsing

TIME_POINTS = 11  # Deformetrica's default
MODELS = "Registration", "DeterministicAtlas", "BayesianAtlas"  # which shoot from time 0 to 1
Pathlike = str | os.PathLike[str]


def read_deformetrica(
    control_points: Pathlike, momenta: Pathlike, kernel_width: float, time_points: int = TIME_POINTS
) -> list[Transform]:
    """Return each subject's map from the template.

    `kernel_width` and `time_points` are those under `deformation-parameters` in the model.
    """
    if not (isinstance(kernel_width, int | float) and 0 < kernel_width < math.inf):
        raise OptionError(f"the kernel width must be a positive number, not {kernel_width!r}")
    if not (isinstance(time_points, int) and 2 <= time_points <= MOST_STEPS):
        raise OptionError(f"time points must be from 2 to {MOST_STEPS:,}, not {time_points!r}")
    q, subjects = _control_points(Path(control_points)), _momenta(Path(momenta))
    if subjects.shape[1:] != q.shape:
        sizes = ["{} points in {}-D".format(*shape) for shape in (subjects.shape[1:], q.shape)]
        raise FileError(f"{momenta}: is for {sizes[0]}, but {control_points} has {sizes[1]}")
    width = kernel_width / math.sqrt(2)  # its kernel is exp(−d² / w²)
    geodesics = [Geodesic(q, p, (width,), (1.0,), time_points - 1, "euler") for p in subjects]
    identity, origin = torch.eye(4, dtype=q.dtype), q.new_zeros(3)
    transforms = [Transform(identity, origin, 1.0, (geodesic,), (1.0,)) for geodesic in geodesics]
    steps = width * torch.eye(q.shape[1], dtype=q.dtype)  # a Gaussian is steepest one width away
    probes = torch.cat([q, *(q + step for step in torch.cat([steps, -steps]))])
    for number, transform in enumerate(transforms, start=1):
        if transform.jacobian(probes).det().min() <= 0:
            message = f"{momenta}: the map of subject {number} folds, so do not trust its inverse"
            warnings.warn(message, ResultWarning, stacklevel=2)
    return transforms


def import_deformetrica(
    model: Pathlike,
    data_set: Pathlike | None = None,
    parameters: Pathlike | None = None,
    results: Pathlike | None = None,
) -> dict[str, Transform]:
    """Return each subject's map from the template, by the subject's id.

    What is not given is looked for beside the model: `data_set.xml`, `optimization_parameters.xml`
    and the folder `output`. With no data set, subjects are numbered from 1.
    """
    folder = Path(model).parent
    parameters = parameters or _if_there(folder / "optimization_parameters.xml")
    if parameters and any(
        name.startswith("use-rk2") and text.lower() == "on"
        for name, text in _settings(_root(parameters, "optimization-parameters")).items()
    ):
        raise FileError(f"{parameters}: turns on use-rk2, and only Euler steps are imported")
    files = [_result(Path(results or folder / "output"), n) for n in ("ControlPoints", "Momenta")]
    try:
        transforms = read_deformetrica(files[0], files[1], *_deformation(model))
    except OptionError as error:
        raise FileError(f"{model}: {error}") from error
    data_set = data_set or _if_there(folder / "data_set.xml")
    names = _ids(data_set) if data_set else [str(n + 1) for n in range(len(transforms))]
    if len(names) != len(transforms):
        raise FileError(
            f"{data_set}: lists {len(names)} subjects, and {files[1]} {len(transforms)}"
        )
    return dict(zip(names, transforms, strict=True))


def _control_points(path: Path) -> torch.Tensor:
    with blaming(path):
        return _rows(path, "a control point", skip=0)


def _momenta(path: Path) -> torch.Tensor:
    """The first line holds the counts of subjects, points and dimensions."""
    with blaming(path):
        rows = _rows(path, "a momenta", skip=1)
        with parsing("a momenta"):
            subjects, points, axes = np.loadtxt(
                path, int, max_rows=1, encoding="utf-8-sig"
            ).tolist()
        if min(subjects, points) < 1 or rows.shape != (subjects * points, axes):
            raise ShapeError(
                f"has {len(rows)} rows, not the {subjects} × {points} that it declares"
            )
        return rows.reshape(subjects, points, axes)


def _rows(path: Path, kind: str, skip: int) -> torch.Tensor:
    first_bytes(path)
    with parsing(kind):
        rows = np.loadtxt(path, skiprows=skip, ndmin=2, encoding="utf-8-sig")
    if rows.shape[1] not in (2, 3) or not np.isfinite(rows).all():
        raise ShapeError("each row must hold two or three finite numbers")
    return torch.from_numpy(rows)


def _deformation(model: Pathlike) -> tuple[float, int]:
    root = _root(model, "model")
    kind = _settings(root).get("model-type", "")
    if kind.lower() not in map(str.lower, MODELS):
        raise FileError(f"{model}: the model-type must be one of {', '.join(MODELS)}, not {kind!r}")
    sections = [child for child in root if child.tag.lower() == "deformation-parameters"]
    settings = _settings(sections[0]) if sections else {}
    try:
        return float(settings["kernel-width"]), int(
            settings.get("number-of-timepoints", TIME_POINTS)
        )
    except (KeyError, ValueError):
        raise OptionError(
            "deformation-parameters needs a kernel-width and a whole number-of-timepoints"
        ) from None


def _ids(data_set: Pathlike) -> list[str]:
    subjects = [child for child in _root(data_set, "data-set") if child.tag.lower() == "subject"]
    ids = [subject.get("id", "") for subject in subjects]
    if len({name.casefold() for name in ids}) < len(ids):
        raise FileError(f"{data_set}: two subjects have the same id")
    for name in ids:
        if not re.fullmatch(r"[^./\\:][^/\\:]*", name):
            raise FileError(f"{data_set}: the subject id {name!r} cannot name a folder")
    return ids


def _root(path: Pathlike, tag: str) -> ElementTree.Element:
    with blaming(Path(path)):
        first_bytes(Path(path))
        with parsing("an XML"):
            root = ElementTree.parse(path).getroot()
        if root.tag.lower() != tag:
            raise ShapeError(f"holds <{root.tag}>, where Deformetrica's <{tag}> was expected")
        return root


def _settings(element: ElementTree.Element) -> dict[str, str]:
    return {child.tag.lower(): (child.text or "").strip() for child in element}


def _result(folder: Path, name: str) -> Path:
    found = list(folder.glob(f"*__EstimatedParameters__{name}.txt"))
    if len(found) != 1:
        raise FileError(f"{folder}: must hold one *__{name}.txt, not {len(found)}; see --results")
    return found[0]


def _if_there(path: Path) -> Path | None:
    return path if path.exists() else None
