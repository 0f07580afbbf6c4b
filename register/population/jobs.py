"""The pairs of a batch, and the names of their folders."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from register.errors import FileError, OptionError
from register.paths import extension_of, file_of, labels_of, stem_of
from register.shapes.adapters import as_shape
from register.shapes.shape import Shape

Input = Path | Shape
_ANNOTATIONS = (".csv", ".tsv", ".txt", ".fcsv", ".mrk.json")
_NOT_IN_NAMES = re.compile(r'[\x00-\x1f/\\:*?"<>|]')  # on any system that results may be copied to


@dataclass(frozen=True)
class Job:
    """One pair. Its paths are as the user gave them; `notes` are a manifest's other columns."""

    name: str
    source: Input
    target: Input
    landmarks: tuple[Input, ...] = ()
    notes: dict[str, str] = field(default_factory=dict)

    @property
    def inputs(self) -> tuple[Input, ...]:
        return self.source, self.target, *self.landmarks


def label(item: Input) -> str:
    return str(item) if isinstance(item, Path) else type(item).__name__


def onto_each(source: Any, targets: Iterable[Any] | Mapping[str, Any]) -> list[Job]:
    """Pair one source with paths, or with anything that `fit` takes in a dictionary by name."""
    if not isinstance(targets, Mapping):
        paths = listed([targets] if isinstance(targets, str | os.PathLike) else targets)
        targets = dict(zip(names_for(paths), paths, strict=True))
    source = as_input(source)
    return [Job(str(name), source, as_input(target)) for name, target in targets.items()]


def names_for(paths: Sequence[Path]) -> list[str]:
    """Name files by their stems and, where those agree, by as much else as tells them apart.

    So `a/scan/hip.vtk` and `b/scan/hip.vtk` become `a_hip` and `b_hip`.
    """
    places = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 (keeps links' names)
    namesakes: dict[str, list[Path]] = {}
    for place in dict.fromkeys(places):
        namesakes.setdefault(stem_of(place).casefold(), []).append(place)
    names: dict[Path, str] = {}
    for group in namesakes.values():
        before = _differing([place.parent.parts for place in group])
        after = _differing([(extension_of(p)[1:], *(labels_of(p) or ())) for p in group])
        for place, first, last in zip(group, before, after, strict=True):
            name = "_".join(filter(None, [*first, stem_of(place), *last]))
            names[place] = _NOT_IN_NAMES.sub("_", name)
    for name in _repeated(names.values()):
        raise _clash(name)
    return [names[place] for place in places]


def check_names(names: Sequence[str], reserved: Iterable[str]) -> None:
    for name in names:
        if _NOT_IN_NAMES.search(name) or not name.strip(". "):
            raise OptionError(f"{name!r} cannot name a folder")
    for name in _repeated([*reserved, *names]):
        raise _clash(name)


def _clash(name: str) -> OptionError:
    return OptionError(f"two results would be named {name!r}; rename one, or give it only once")


def _repeated(names: Iterable[str]) -> list[str]:
    """Letter case does not count, since it does not on macOS and Windows."""
    return [name for name, count in Counter(map(str.casefold, names)).items() if count > 1]


def _differing(sequences: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Drop what all the sequences start with, and what they all end with."""
    for _ in ("starts", "ends"):
        shared = len(os.path.commonprefix(sequences))  # noqa: RUF071 (compares whole parts)
        sequences = [sequence[shared:][::-1] for sequence in sequences]
    return sequences


def listed(targets: Iterable[Any]) -> list[Path]:
    """Return the paths, with each folder replaced by its shape files.

    Beside meshes, tables and marks are about those meshes, and no subjects themselves.
    """
    paths = []
    for target in targets:
        if not isinstance(target, str | os.PathLike):
            raise OptionError("targets that are not files need names: give them in a dictionary")
        if not file_of(target).is_dir():
            paths.append(Path(target))
            continue
        inside = [path for path in sorted(Path(target).glob("[!.]*")) if extension_of(path)]
        if not inside:
            raise FileError(f"{target}: is a folder with no shape files")
        paths += [path for path in inside if extension_of(path) not in _ANNOTATIONS] or inside
    return paths


def as_input(item: Any) -> Input:
    return Path(item) if isinstance(item, str | os.PathLike) else as_shape(item)
