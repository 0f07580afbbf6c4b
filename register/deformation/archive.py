"""The layout of `transform.npz`, as the manual documents it."""

import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from register.atomic import replacing
from register.deformation.geodesic import Geodesic
from register.errors import FileError

VERSION = 1
MOST_BYTES = 2**30
MOST_STEPS = 10_000
LARGEST = 1e100  # of a length or a weight, so that its square and inverse square are finite


def write(path: str | os.PathLike[str], fields: Mapping[str, Any]) -> None:
    """Store the fields of a Transform."""
    entries = {"version": VERSION, **fields}
    for index, geodesic in enumerate(entries.pop("geodesics")):
        entries |= {f"{name}_{index}": value for name, value in vars(geodesic).items()}
    arrays: dict[str, Any] = {
        name: value.numpy(force=True) if isinstance(value, torch.Tensor) else value
        for name, value in entries.items()
    }
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **arrays)


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the fields of a Transform."""
    try:
        with (
            Path(path).open("rb") as file,
            np.lib.npyio.NpzFile(file, allow_pickle=False) as stored,
        ):
            members = zipfile.ZipFile(file)
            if sum(member.file_size for member in members.infolist()) > MOST_BYTES:
                raise ValueError("it unpacks to more than 1 GiB")
            if name := members.testzip():
                raise ValueError(f"{name} fails its checksum")
            version = int(stored["version"])
            fields = _fields(stored) if version <= VERSION else None
    except OSError as error:
        raise FileError(f"{path}: cannot be read: {error.strerror or error}") from error
    except Exception as error:  # zipfile and NumPy raise a dozen kinds for damage
        reason = error.args[0] if error.args else type(error).__name__
        raise FileError(f"{path}: not a transform, or a damaged one: {reason}") from error
    if fields is None:
        raise FileError(f"{path}: format version {version} needs a newer release of register")
    return fields


def _fields(stored: Mapping[str, np.ndarray]) -> dict[str, Any]:
    def entry(name: str, *shape: int, positive: bool = False) -> torch.Tensor:
        """Return a finite array of the given shape, in which −1 stands for any length."""
        array = stored[name].astype(np.float64)
        fits = array.ndim == len(shape) and all(
            wanted in (-1, length) for wanted, length in zip(shape, array.shape, strict=True)
        )
        if not (fits and array.size and np.isfinite(array).all()) or (
            positive and not 1 / LARGEST < array.min() <= array.max() < LARGEST
        ):
            raise ValueError(f"{name} has the wrong shape or impossible values")
        return torch.from_numpy(array)

    durations = entry("durations", -1, positive=True).tolist()
    if abs(sum(durations) - 1) > 1e-6:
        raise ValueError("durations do not add up to one")
    dimension = 2 if stored["control_points_0"].shape[-1:] == (2,) else 3
    geodesics = []
    for index in range(len(durations)):
        control_points = entry(f"control_points_{index}", -1, dimension)
        widths = entry(f"widths_{index}", -1, positive=True).tolist()
        weights = entry(f"weights_{index}", len(widths), positive=True).tolist()
        momenta = entry(f"momenta_{index}", *control_points.shape)
        steps = int(entry(f"steps_{index}"))
        if not 1 <= steps <= MOST_STEPS:
            raise ValueError(f"steps_{index} is not between 1 and {MOST_STEPS}")
        geodesics.append(Geodesic(control_points, momenta, tuple(widths), tuple(weights), steps))
    alignment = entry("alignment", 4, 4)
    if not alignment.det().abs() > 0:
        raise ValueError("alignment has no inverse")
    return {
        "alignment": alignment,
        "centre": entry("centre", 3),
        "size": float(entry("size", positive=True)),
        "geodesics": tuple(geodesics),
        "durations": tuple(durations),
        "inverted": bool(stored["inverted"]),
    }
