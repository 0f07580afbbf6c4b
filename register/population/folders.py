"""What goes into a study's output folders. Workers never write there: they send the files."""

import json
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from register import io
from register.atomic import recover, writing
from register.fitting import Result
from register.outputs import RECORD, digest_of, recorded, write_folder
from register.population.stored import VERSION
from register.shapes.shape import Shape

Writers = dict[str, Callable[[Path], object]]


def shape_writers(stem: str, objects: Iterable[Shape]) -> Writers:
    """Name several objects as a pair does: `stem.vtk`, `stem_2.vtk` and so on."""
    return {
        f"{stem}{f'_{number}' if number > 1 else ''}.vtk": partial(io.write, shape)
        for number, shape in enumerate(objects, start=1)
    }


def json_writer(report: dict[str, Any]) -> Callable[[Path], object]:
    return text_writer(json.dumps({"version": VERSION, **report}, indent=2) + "\n")


def text_writer(text: str) -> Callable[[Path], object]:
    return partial(Path.write_text, data=text, encoding="utf-8")


def files_of(result: Result, *, pictures: bool) -> dict[str, bytes]:
    """Return the contents of a result's files, by name."""
    with tempfile.TemporaryDirectory(prefix="register-") as scratch:
        result.save(scratch, pictures=pictures)
        return {name: Path(scratch, name).read_bytes() for name in recorded(Path(scratch))}


def put(folder: Path, files: Mapping[str, bytes], inputs: Iterable[Path]) -> None:
    """Write files in place of the folder's earlier result."""
    writers = {name: partial(Path.write_bytes, data=data) for name, data in files.items()}
    write_folder(folder, writers, force=True, inputs=inputs)


def inside(folder: Path, paths: Iterable[Path]) -> list[Path]:
    """Return the only inputs that a write could harm, so that each write need not check all."""
    whole = os.path.realpath(folder)
    return [path for path in set(paths) if Path(os.path.realpath(path)).is_relative_to(whole)]


def edited(folder: Path, names: Iterable[str]) -> list[str]:
    """Return those of the files that have changed since they were written."""
    record = recorded(folder)
    present = [name for name in names if name in record and (folder / name).is_file()]
    return [name for name in present if digest_of(folder / name) != record[name]]


def discard(folder: Path, inputs: Iterable[Path]) -> None:
    """Remove an outdated result, but for the files that were edited since or that are inputs."""
    recover(folder)
    names, read = list(recorded(folder)), set(map(os.path.realpath, inputs))
    with writing(folder):
        kept = edited(folder, names) + [n for n in names if os.path.realpath(folder / n) in read]
        for name in reversed(names if kept else [RECORD, *names]):
            if name not in kept:
                (folder / name).unlink(missing_ok=True)
    with suppress(OSError):  # it is not empty
        folder.rmdir()
