"""The NumPy archives of a study, as the manual documents them."""

import json
import os
import zipfile
from collections.abc import Callable, Mapping
from itertools import count, takewhile
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from register.atomic import replacing
from register.errors import FileError
from register.fitting.scene import Frame
from register.population.template import Template
from register.shapes.shape import Shape

VERSION = 1
MOST_BYTES = 2**32
Value = TypeVar("Value")
Arrays = Mapping[str, np.ndarray]


def write(path: str | os.PathLike[str], **entries: Any) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, version=VERSION, **entries)


def read(path: str | os.PathLike[str], name: str, build: Callable[[Arrays], Value]) -> Value:
    """Build something from an archive, or from the one of that name if the path is a folder."""
    path = Path(path, name) if Path(path).is_dir() else Path(path)
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MOST_BYTES:
                raise ValueError("it unpacks to more than 4 GiB")
            if (version := int(arrays["version"])) <= VERSION:
                return build(arrays)
    except OSError as error:
        raise FileError(f"{path}: cannot be read: {error.strerror or error}") from error
    except Exception as error:  # zipfile and NumPy raise a dozen kinds for damage
        raise FileError(f"{path}: not a {name}, or a damaged one: {error}") from error
    raise FileError(f"{path}: format version {version} needs a newer release of register")


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise FileError(f"{path}: cannot be read: {error}") from error


def numbers(arrays: Arrays, name: str, *shape: int, positive: bool = False) -> Tensor:
    """Return a finite float64 entry in a shape, of which one length may be left open as −1."""
    values = arrays[name].astype(np.float64).reshape(shape)
    if not np.isfinite(values).all() or (positive and (values <= 0).any()):
        raise ValueError(f"{name} has impossible values")
    return torch.from_numpy(values)


def template_entries(template: Template) -> dict[str, Any]:
    cells = {
        f"{name}_{index}": getattr(shape, name)
        for index, shape in enumerate(template.objects)
        for name in ("points", "triangles", "segments")
    }
    return cells | {
        "frame": template.place.frame or "",
        "origin": template.place.origin or (),
        "centre": template.frame.centre,
        "size": template.frame.size,
        "control_points": template.control_points,
        "widths": template.widths,
        "weights": template.weights,
    }


def template_from(arrays: Arrays) -> Template:
    dimension = 2 if arrays["control_points"].shape[1] == 2 else 3
    stated: Any = {"": None, "LPS": "LPS", "RAS": "RAS"}[str(arrays["frame"])]
    objects = tuple(
        Shape(arrays[f"points_{k}"], arrays[f"triangles_{k}"], arrays[f"segments_{k}"])
        for k in takewhile(lambda k: k == 0 or f"points_{k}" in arrays, count())
    )
    origin = tuple(numbers(arrays, "origin", 3).tolist()) if arrays["origin"].size else None
    size = float(numbers(arrays, "size", positive=True))
    widths = numbers(arrays, "widths", -1, positive=True).tolist()
    return Template(
        tuple(shape.in_frame(stated).from_origin(origin) for shape in objects),
        Frame(numbers(arrays, "centre", 3), size, dimension),
        numbers(arrays, "control_points", -1, dimension),
        tuple(widths),
        tuple(numbers(arrays, "weights", len(widths), positive=True).tolist()),
    )
