"""The subjects of a study: named, and read only while they are being worked on."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from register import io
from register.errors import FileError, OptionError, RegisterError, ShapeError
from register.fitting import Result
from register.fitting.checks import in_one_frame
from register.population.jobs import Input, as_input, label, listed, names_for
from register.population.template import UNSTATED, Place
from register.population.workers import Workers
from register.shapes.shape import Shape

Value = TypeVar("Value")


@dataclass(frozen=True)
class Subject:
    name: str
    objects: tuple[Input, ...]  # paths are absolute, for workers

    @property
    def paths(self) -> list[Path]:
        return [item for item in self.objects if isinstance(item, Path)]

    def credited(self, result: Result, command: str) -> Result:
        """Say in a template's fit that it was onto this subject, and which command made it."""
        targets = {str(number): label(item) for number, item in enumerate(self.objects, start=1)}
        sides = {"source": dict.fromkeys(targets, "template"), "target": targets}
        names = sides if len(targets) > 1 else {side: sides[side]["1"] for side in sides}
        return replace(result, report=names | result.report | {"command": command})

    def load(self, into: Place = UNSTATED) -> list[Shape]:
        """Read the objects into the given frame and origin, or else the first that one states."""
        shapes = [io.load(item) for item in self.objects]
        own = Place.of(*shapes)
        turned = in_one_frame(shapes, own.frame, into.frame or own.frame)
        return [shape.from_origin(own.origin).from_origin(into.origin) for shape in turned]


def subjects_of(given: Any) -> list[Subject]:
    """Take a folder, a list, or a dictionary by name. A subject is what `fit` takes as a target."""
    items = list(given.values()) if isinstance(given, Mapping) else _as_list(given)
    if len(items) < 2:
        raise OptionError(f"a study needs at least two subjects, not {len(items)}")
    objects = [objects_of(item, like=items[0]) for item in items]
    firsts = [first for first, *_ in objects if isinstance(first, Path)]
    if isinstance(given, Mapping):
        names = list(map(str, given))
    elif len(firsts) == len(objects):
        names = names_for(firsts)
    else:
        names = [f"subject_{number}" for number in range(1, len(objects) + 1)]
    return list(map(Subject, names, objects))


def objects_of(item: Any, like: Any = None) -> tuple[Input, ...]:
    """Return one shape, or a dictionary's in the order of another subject's."""
    ours, theirs = (
        each if isinstance(each, dict) else {"": each}
        for each in (item, item if like is None else like)
    )
    if not ours or ours.keys() != theirs.keys():
        raise ShapeError("all subjects must have objects of the same names")
    inputs = (as_input(ours[name]) for name in theirs)
    return tuple(each.absolute() if isinstance(each, Path) else each for each in inputs)


def for_each(
    team: Workers, function: Callable[..., Value], subjects: Sequence[Subject], *more: Sequence[Any]
) -> Iterator[tuple[int, Value]]:
    """Yield each index with `function(subject, …)`. The first error stops all, and names whose."""
    tasks = zip(subjects, *more, strict=True)
    for index, outcome in team.map(lambda arguments: function(*arguments), tasks):
        if isinstance(outcome, RegisterError) and not isinstance(outcome, FileError):
            raise type(outcome)(f"{subjects[index].name}: {outcome}") from outcome
        if isinstance(outcome, Exception):
            raise outcome
        yield index, outcome


def _as_list(given: Any) -> list[Any]:
    items = [given] if isinstance(given, str | os.PathLike) else list(given)
    return listed(items) if all(isinstance(i, str | os.PathLike) for i in items) else items
