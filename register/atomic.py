"""Write a file, or several files of one folder, whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from register.errors import FileError

STAGE = ".register-writing-"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Blame `path` for the system's errors."""
    try:
        yield
    except FileError:
        raise
    except OSError as error:
        raise FileError(f"{path}: cannot be written: {error.strerror or error}") from error


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path beside `path`, which takes its place if the block succeeds."""
    path = Path(path)
    # Not `mkstemp`, whose files only their owner may read. Two suffixes, for .nii.gz.
    temporary = path.parent / f".{secrets.token_hex(8)}{''.join(path.suffixes[-2:])}"
    try:
        with writing(path):
            temporary.touch(exist_ok=False)
            yield temporary
            temporary.replace(path)
    finally:
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def creating(folder: Path) -> Iterator[None]:
    """Make a folder if it is missing, and take it away again if the block leaves it empty."""
    is_new = not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(f"{folder}: cannot be made: {error.strerror}") from error
    try:
        yield
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()


@contextmanager
def replacing_together(folder: Path, earlier: Iterable[str]) -> Iterator[Path]:
    """Yield an empty folder, whose files take the place of the `earlier` ones in one instant.

    The folder itself stays, with all else in it. Files wait in a hidden stage inside it, on the
    sides `old` and `new`, and `shown` is the side that counts. Wherever this is interrupted,
    `_settle` leaves that side's files in the folder and none of the other's.
    """
    stage = folder / f"{STAGE}{secrets.token_hex(8)}"
    with writing(folder), creating(folder):
        try:
            (stage / "new").mkdir(parents=True)
            yield stage / "new"
            names = [name for name in earlier if (folder / name).is_file()]
            if _linked(stage, names):
                _switch(stage)
            else:  # no mixture either, but for an instant the folder lacks some files
                for name in names:
                    (folder / name).replace(_with_parents(stage / "old" / name))
                (stage / "new").rename(stage / "shown")
        finally:
            try:
                _settle(stage)
            except KeyboardInterrupt:
                _settle(stage)
                raise


def recover(folder: Path) -> None:
    """Clear up after a process that was killed in `replacing_together`."""
    with writing(folder):
        for stage in folder.glob(f"{STAGE}*"):
            _settle(stage)


def _linked(stage: Path, names: list[str]) -> bool:
    """Give the old files a second name in the stage, if the file system has links."""
    try:
        if os.name == "posix":
            for name in names:
                _with_parents(stage / "old" / name).hardlink_to((stage.parent / name).resolve())
            (stage / "shown").symlink_to("old")
    except OSError:
        shutil.rmtree(stage / "old", ignore_errors=True)
    return (stage / "shown").is_symlink()


def _switch(stage: Path) -> None:
    """Lead every name through the link `shown`, and then turn that one link."""

    def link(path: Path, target: str) -> None:
        (stage / "link").symlink_to(target)
        (stage / "link").replace(_with_parents(path))

    for name in {*_files(stage / "old"), *_files(stage / "new")}:
        path = stage.parent / name
        link(path, os.path.relpath(stage / "shown" / name, path.parent))
    link(stage / "shown", "new")


def _settle(stage: Path) -> None:
    side = stage / ("shown" if os.path.lexists(stage / "shown") else "old")
    for name in _files(side):
        (side / name).replace(_with_parents(stage.parent / name))
    for name in _files(stage / "old") + _files(stage / "new"):
        path = stage.parent / name
        if not path.exists():
            path.unlink(missing_ok=True)  # a link to a file that only the other side has
            with suppress(OSError):
                for emptied in name.parents[:-1]:
                    (stage.parent / emptied).rmdir()
    # First, or a kill in the removal could leave `old` to count.
    shutil.rmtree(stage / "old", ignore_errors=True)
    shutil.rmtree(stage, ignore_errors=True)


def _files(side: Path) -> list[Path]:
    return [
        Path(root, name).relative_to(side) for root, _, names in os.walk(side) for name in names
    ]


def _with_parents(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
