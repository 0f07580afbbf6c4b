"""The layout of `transform.npz`, as the manual documents it."""

import os
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch

from register.atomic import replacing
from register.deformation.geodesic import INTEGRATORS, Geodesic
from register.errors import FileError
from register.shapes.shape import Frame

VERSION = 1
MOST_BYTES = 2**30
MOST_STEPS = 10_000
MOST_STATES = 10_000_000  # control points times steps, summed: shooting holds them all in memory
MOST_WIDTHS = 32
LARGEST = 1e100  # of a length or a weight, so that its square and inverse square are finite

_ORIGINS = "source_origin", "target_origin"  # each is stored only if it is known
Fields = dict[str, Any]  # of one link of a Transform


def write(path: str | os.PathLike[str], links: Sequence[Fields]) -> None:
    entries: dict[str, Any] = {"version": VERSION, "links": len(links)}
    for number, fields in enumerate(links):
        own = {**fields, "frames": fields["frames"] or ("", "")}
        del own["following"]
        own |= {name: at for name, at in zip(_ORIGINS, own.pop("origins"), strict=True) if at}
        for index, geodesic in enumerate(own.pop("geodesics")):
            own |= {f"{name}_{index}": value for name, value in vars(geodesic).items()}
        entries |= {_prefix(number) + name: value for name, value in own.items()}
    arrays: dict[str, Any] = {
        name: value.numpy(force=True) if isinstance(value, torch.Tensor) else np.asarray(value)
        for name, value in entries.items()
    }
    try:
        _links(arrays)
    except ValueError as error:
        raise FileError(f"{path}: not written, as it could not be read back: {error}") from error
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **arrays)


def read(path: str | os.PathLike[str]) -> list[Fields]:
    try:
        if Path(path).exists() and not Path(path).is_file():  # zipfile reads a device for ever
            raise ValueError("this is a folder or a device")
        with Path(path).open("rb") as file:
            check_members(zipfile.ZipFile(file))
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
                version = _Entries(stored).count("version", 2**31)
                links = _links(stored) if version <= VERSION else None
    except OSError as error:
        raise FileError(f"{path}: cannot be read: {error.strerror or error}") from error
    except Exception as error:  # zipfile and NumPy raise a dozen kinds for damage
        reason = error.args[0] if error.args else type(error).__name__
        raise FileError(f"{path}: not a transform, or a damaged one: {reason}") from error
    if links is None:
        raise FileError(f"{path}: format version {version} needs a newer release of register")
    return links


def check_members(members: zipfile.ZipFile) -> None:
    """Raise ValueError for an archive that is damaged, or that may expand past `MOST_BYTES`."""
    # Only for these two methods does zipfile stop at the size that a member declares.
    methods = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED
    if any(member.compress_type not in methods for member in members.infolist()):
        raise ValueError("it is compressed in a way that NumPy does not write")
    if sum(member.file_size for member in members.infolist()) > MOST_BYTES:
        raise ValueError(f"it unpacks to more than {MOST_BYTES >> 20} MiB")
    if name := members.testzip():
        raise ValueError(f"{name} fails its checksum")


def _prefix(number: int) -> str:
    return f"link{number}_" if number else ""


class _Entries:
    """Checked access to the entries of one link."""

    def __init__(self, stored: Mapping[str, np.ndarray], prefix: str = "") -> None:
        self.stored, self.prefix = stored, prefix

    def numbers(self, name: str, *shape: int, positive: bool = False) -> torch.Tensor:
        """Return a finite array of the given shape, in which −1 stands for any length."""
        array = self._array(name, shape, "fiub").astype(np.float64)
        self.require(name, (abs(array) < LARGEST).all())
        self.require(name, not positive or array.min() > 1 / LARGEST)
        return torch.from_numpy(array)

    def count(self, name: str, most: int) -> int:
        value = int(self._array(name, (), "iu"))
        if not 1 <= value <= most:
            raise ValueError(f"{self.prefix}{name} is not between 1 and {most:,}")
        return value

    def point_if_any(self, name: str) -> tuple[float, ...] | None:
        return tuple(self.numbers(name, 3).tolist()) if self.prefix + name in self.stored else None

    def words(self, name: str, known: Sequence[str], *shape: int) -> Any:
        array = self._array(name, shape, "U")
        self.require(name, set(array.flat) <= set(known))
        return array.tolist()

    def require(self, name: str, holds: Any) -> None:
        if not holds:
            raise ValueError(f"{self.prefix}{name} has the wrong shape or impossible values")

    def _array(self, name: str, shape: tuple[int, ...], kinds: str) -> np.ndarray:
        array = self.stored[self.prefix + name]
        self.require(name, array.dtype.kind in kinds and array.size and array.ndim == len(shape))
        self.require(name, array.size <= 3 * MOST_STATES)
        self.require(name, all(n in (-1, m) for n, m in zip(shape, array.shape, strict=True)))
        return array


def _links(stored: Mapping[str, np.ndarray]) -> list[Fields]:
    count = _Entries(stored).count("links", len(stored))
    links = [_fields(_Entries(stored, _prefix(number))) for number in range(count)]
    geodesics = [geodesic for link in links for geodesic in link["geodesics"]]
    if sum(len(geodesic.momenta) * geodesic.steps for geodesic in geodesics) > MOST_STATES:
        raise ValueError(f"its control points take more than {MOST_STATES:,} steps in all")
    return links


def _fields(entries: _Entries) -> Fields:
    durations = entries.numbers("durations", -1, positive=True)
    entries.require("durations", abs(durations.sum() - 1) < 1e-6)
    dimension = entries.numbers("control_points_0", -1, -1).shape[1]
    entries.require("control_points_0", dimension in (2, 3))
    alignment = entries.numbers("alignment", 4, 4)
    is_affine = alignment[3].allclose(torch.eye(4).to(alignment)[3])
    entries.require("alignment", is_affine and alignment.det().abs() > 0)
    frames = entries.words("frames", ("", *get_args(Frame)), 2)
    entries.require("frames", all(frames) == any(frames))
    return {
        "alignment": alignment,
        "centre": entries.numbers("centre", 3),
        "size": float(entries.numbers("size", positive=True)),
        "geodesics": tuple(_geodesic(entries, k, dimension) for k in range(len(durations))),
        "durations": tuple(durations.tolist()),
        "inverted": bool(entries.numbers("inverted")),
        "frames": tuple(frames) if all(frames) else None,
        "origins": tuple(map(entries.point_if_any, _ORIGINS)),
    }


def _geodesic(entries: _Entries, k: int, dimension: int) -> Geodesic:
    control_points = entries.numbers(f"control_points_{k}", -1, dimension)
    widths = entries.numbers(f"widths_{k}", -1, positive=True)
    entries.require(f"widths_{k}", len(widths) <= MOST_WIDTHS)
    return Geodesic(
        control_points,
        entries.numbers(f"momenta_{k}", *control_points.shape),
        tuple(widths.tolist()),
        tuple(entries.numbers(f"weights_{k}", len(widths), positive=True).tolist()),
        entries.count(f"steps_{k}", MOST_STEPS),
        entries.words(f"integrator_{k}", list(INTEGRATORS)),
    )
