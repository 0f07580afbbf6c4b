"""Write a folder of results, so that nothing is lost."""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

from register.atomic import creating, replacing
from register.errors import FileError


def write_folder(
    folder: str | os.PathLike[str], writers: Mapping[str, Callable[[Path], object]], *, force: bool
) -> None:
    """Write each named file. None appears until all are written, and the first appears last."""
    paths = [Path(folder, name) for name in writers]
    check_writable(paths, force=force)
    with ExitStack() as stack:
        stack.enter_context(creating(Path(folder)))
        for path, write in zip(paths, writers.values(), strict=True):
            write(stack.enter_context(replacing(path)))


def check_writable(paths: list[Path], *, force: bool) -> None:
    """Make sure that the files of one folder can be written, and that doing so loses nothing."""
    folder = paths[0].parent
    existing = next(filter(os.path.exists, [folder, *folder.absolute().parents]))
    if not existing.is_dir():
        raise FileError(f"{folder}: cannot be a folder, since {existing} is a file")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise FileError(f"{folder}: cannot be written: permission denied")
    for path in filter(os.path.exists, paths):
        if path.is_dir():
            raise FileError(f"{path}: is a folder, and cannot be replaced")
        if not force:
            raise FileError(f"{path}: already exists; choose another folder, or use --force")
