"""Point fields as named columns of single values, which is all that PLY and tables can hold."""

import itertools
from collections.abc import Sequence

import numpy as np

from register.shapes.shape import NORMALS

AXES = ("x", "y", "z")

# Fields whose components have customary names; the longest form comes first.
_COMPONENTS = [
    (NORMALS, ("nx", "ny", "nz")),
    (NORMALS, ("normal_x", "normal_y", "normal_z")),
    (NORMALS, ("normals:0", "normals:1", "normals:2")),
    ("RGBA", ("red", "green", "blue", "alpha")),
    ("RGB", ("red", "green", "blue")),
]


def to_columns(fields: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Split fields into columns, none of which is named like a coordinate or like another."""
    columns: dict[str, np.ndarray] = {}
    for name, values in fields.items():
        components = values.reshape(len(values), -1).T
        for label, column in zip(_labels(name, len(components)), components, strict=True):
            label = f"{label}field" if label.lower() in AXES else label
            columns[unused_name(label, columns)] = column
    return columns


def to_fields(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Join the columns of normals and of colours; every other column is a field by itself."""
    fields = dict(columns)
    for name, labels in _COMPONENTS:
        found = [label for wanted in labels for label in fields if label.lower() == wanted]
        are_numbers = all(fields[label].dtype.kind in "iuf" for label in found)
        if len(found) == len(labels) and are_numbers and name not in fields:
            joined = np.column_stack([fields[label] for label in found])
            fields = {
                name if label in found else label: joined if label in found else values
                for label, values in fields.items()
            }
    return fields


def numeric(fields: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: values for name, values in fields.items() if values.dtype.kind in "biuf"}


def text_field(cells: Sequence[str]) -> np.ndarray:
    """NumPy pads every text to the longest, so one long note among many is kept as an object."""
    return np.array(cells, str if max(map(len, cells), default=0) <= 64 else object)


def unused_name(name: str, taken: dict[str, np.ndarray]) -> str:
    candidates = itertools.chain([name], (f"{name}_{n}" for n in itertools.count(2)))
    return next(candidate for candidate in candidates if candidate not in taken)


def _labels(name: str, count: int) -> tuple[str, ...]:
    for known, labels in _COMPONENTS:
        if (known, len(labels)) == (name, count):
            return labels
    return (name,) if count == 1 else tuple(f"{name}_{i}" for i in range(count))
