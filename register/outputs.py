"""Write results so that nothing is lost.

A folder's hidden `RECORD` lists the files that were written there, with their digests. Only those
are ever replaced or removed. Its first file heads the result, as `report.json` does for a fit.
"""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from register.atomic import recover, replacing_together, writing
from register.errors import FileError

RECORD = ".register.json"
Inputs = Iterable[str | os.PathLike[str]]


def write_folder(
    folder: str | os.PathLike[str],
    writers: Mapping[str, Callable[[Path], object]],
    *,
    force: bool,
    inputs: Inputs = (),
) -> None:
    """Write the named files, which may lie in subfolders, and make them appear all at once.

    If they include the head of an earlier result, they replace all of that result; if not, they
    are added to it. Give the files that were read as `inputs`, so that none is replaced or removed.
    """
    folder, names = Path(folder), list(writers)
    recover(folder)
    outdated, record = _plan(folder, names, force, inputs)
    with replacing_together(folder, [*outdated, RECORD]) as staged:
        for name, write in writers.items():
            try:
                with writing(folder / name):
                    (staged / name).parent.mkdir(parents=True, exist_ok=True)
                    write(staged / name)
                    record[name] = digest_of(staged / name)
            except FileError as error:
                raise FileError(str(error).replace(str(staged), str(folder))) from error
        (staged / RECORD).write_text(json.dumps({"version": 1, "sha256": record}, indent=2))


def check_writable(paths: Sequence[Path], *, force: bool, inputs: Inputs = ()) -> None:
    """Raise what `write_folder` would for these files, before the work that goes into them."""
    folder = paths[0].parent
    _plan(folder, [path.relative_to(folder).as_posix() for path in paths], force, inputs)
    _probe(folder)


def check_file(path: Path, *, force: bool, inputs: Inputs = ()) -> None:
    """Make sure that one file, which the user has named, can be written without loss."""
    _check_replaceable([path], force, inputs)
    if not os.path.isdir(path.parent):  # noqa: PTH112, as Path.is_dir may raise
        raise FileError(f"{path}: cannot be written: there is no folder {path.parent}")
    _probe(path.parent)


def _plan(
    folder: Path, names: list[str], force: bool, inputs: Inputs
) -> tuple[list[str], dict[str, str]]:
    """Return the files that make way for `names`, and the part of the record that still holds."""
    record = recorded(folder)
    outdated = [name for name in names if os.path.exists(folder / name)]  # noqa: PTH110
    for name in outdated:
        if name not in record and not (folder / name).is_dir():
            raise FileError(
                f"{folder / name}: already exists and is not our output according to {RECORD}, "
                "so even --force leaves it; delete or move it, or choose another folder"
            )
    if next(iter(record), None) in names:
        with writing(folder):  # a file that has been edited since is the user's
            outdated += [
                name
                for name, digest in record.items()
                if name not in names and (folder / name).is_file()
                if digest_of(folder / name) == digest
            ]
        record = {}
    _check_replaceable([folder / name for name in outdated], force, inputs)
    return outdated, record


def _check_replaceable(paths: list[Path], force: bool, inputs: Inputs) -> None:
    read = list(filter(os.path.exists, inputs))
    existing = list(filter(os.path.exists, paths))
    for path in existing:
        if path.is_dir():
            raise FileError(f"{path}: is a folder, and cannot be replaced")
        if any(path.samefile(other) for other in read):
            raise FileError(f"{path}: is an input and would be replaced; write somewhere else")
    if existing and not force:
        raise FileError(f"{existing[0]}: already exists; write somewhere else, or use --force")


def _probe(folder: Path) -> None:
    """Try it, since permissions say nothing of read-only or full disks, or of impossible names."""
    whole = Path(os.path.abspath(folder))  # noqa: PTH100, as Path.resolve may raise
    existing = next(filter(os.path.lexists, [whole, *whole.parents]))
    with writing(folder):
        if existing.is_file():
            raise FileError(f"{folder}: cannot be a folder, since {existing} is a file")
        with tempfile.TemporaryDirectory(prefix=".", dir=existing) as trial:
            Path(trial, whole.relative_to(existing)).mkdir(parents=True, exist_ok=True)


def recorded(folder: Path) -> dict[str, str]:
    """Return the digest of each file that was written in the folder, by name."""
    try:
        digests = json.loads((folder / RECORD).read_bytes())["sha256"].items()
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}  # then no file counts as ours
    return {
        name: digest
        for name, digest in digests
        if not Path(name).anchor and ".." not in Path(name).parts
    }


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
