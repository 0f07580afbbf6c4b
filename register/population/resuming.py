"""Tell which pairs of a batch are done, and whose folders may be written again.

A pair's `STAMP` appears together with its results, and says what they were made from.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from register import io
from register.deformation import Transform
from register.errors import FileError, RegisterError
from register.fitting import Options
from register.losses import Term
from register.outputs import digest_of, recorded
from register.paths import extension_of, file_of, labels_of
from register.population.folders import edited
from register.population.jobs import Input

STAMP = "batch.json"
VERSION = 1

# A pair's results proper, each with a way to tell that it is whole. The rest is drawn from these.
RESULTS: dict[str, Callable[[Path], object]] = {
    "report.json": lambda path: json.loads(path.read_bytes())["seconds"],
    "transform.npz": Transform.load,
    "deformed.vtk": io.read,
}


def settings_of(loss: Any, term: Term, options: Options) -> dict[str, Any]:
    """Return all that decides a result besides its inputs. A loss object counts by its pickle."""
    chosen = asdict(options)
    del chosen["threads"]
    chosen["stiffness"] = float(options.stiffness)  # 1 from Python is 1.0 from the command line
    described = repr(term) if isinstance(loss, str) else _sha256(cloudpickle.dumps(loss))
    return {"register": version("register"), "loss": described, **chosen}


def fingerprint(item: Input) -> str:
    """Identify an input by its contents, so that moving or touching a file changes nothing."""
    if not isinstance(item, Path):
        arrays = item.points, item.triangles, item.segments, item.weights, *item.fields.values()
        described = item.frame, item.origin, *item.fields
        return _sha256(repr([*described, *map(_array_digest, arrays)]).encode())
    try:
        digest = digest_of(file_of(item))
    except OSError as error:
        raise FileError(f"{item}: cannot be read: {error.strerror or error}") from error
    return ":".join([digest + extension_of(item), *(labels_of(item) or ())])


def stamp(settings: dict[str, Any], fingerprints: list[str]) -> bytes:
    stored = {"version": VERSION, "inputs": fingerprints, "settings": settings}
    return json.dumps(stored, indent=2).encode()


def is_done(folder: Path, expected: bytes, wanted: list[str]) -> bool:
    """Tell whether a folder has the stamp and the files. Edited ones count, unless damaged."""
    return (
        all((folder / name).is_file() for name in (STAMP, *wanted))
        and (folder / STAMP).read_bytes() == expected
        and all(_is_whole(folder / name) for name in edited(folder, RESULTS))
    )


def check_no_work_is_lost(folder: Path) -> None:
    """Refuse to fit a pair again over what the user has fitted or edited there."""
    for name in RESULTS if STAMP not in recorded(folder) else edited(folder, RESULTS):
        if _is_whole(folder / name):
            raise not_from_batch(folder / name)


def not_from_batch(path: Path) -> FileError:
    return FileError(f"{path}: is not as a batch wrote it; move it away, or use --force")


def _is_whole(path: Path) -> bool:
    try:
        RESULTS[path.name](path)
    except (RegisterError, OSError, ValueError, LookupError, TypeError):
        return False
    return True


def _array_digest(values: np.ndarray | None) -> str:
    array = np.asarray(values)
    array = array.astype(str) if array.dtype == object else array  # whose bytes are addresses
    return f"{array.dtype} {array.shape} {_sha256(array.tobytes())}"


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
