"""Which axes the names in a table's header stand for."""

import re

from register.errors import ShapeError
from register.io.columns import AXES
from register.shapes.shape import Frame

_FRAMES: tuple[Frame, ...] = ("LPS", "RAS")


def stated_frame(header: list[str]) -> Frame | None:
    """Return the frame whose letters stand in for x, y and z, as in Slicer's tables."""
    names = "".join(name.upper() if len(name) == 1 else "," for name in header)
    found = next((frame for frame in _FRAMES if frame in names), None)
    return None if _axis_matches(header, "x")[0] else found


def named_columns(header: list[str]) -> list[int]:
    if frame := stated_frame(header):
        return [_axis_matches(header, axis)[0][0] for axis in frame.lower()]
    columns = []
    for axis in AXES:
        matches = _axis_matches(header, axis)[0]
        if len(matches) > 1:
            names = " or ".join(repr(header[i]) for i in matches)
            raise ShapeError(f"{axis} may be column {names}; name only one of them {axis}")
        columns += matches
    x_exact, z_exact = (_axis_matches(header, axis)[1] for axis in "xz")
    if len(columns) == 3 and x_exact and not z_exact:
        raise ShapeError(f"column {header[columns[2]]!r} may be z; name it z, or something else")
    return columns


def _axis_matches(header: list[str], axis: str) -> tuple[list[int], bool]:
    """Return the columns named after an axis, and whether they are named nothing more."""
    words = [_words(name) for name in header]
    exact = [i for i, parts in enumerate(words) if parts == [axis]]
    return exact or [i for i, parts in enumerate(words) if axis in parts], bool(exact)


def _words(name: str) -> list[str]:
    """Split a column's name into lower-case words, without any unit in brackets."""
    name = re.sub(r"^Points[:_]([012])$", lambda match: AXES[int(match[1])], name)  # ParaView
    name = re.sub(r"(?<=[a-z])([XYZ])\b", r" \1", name[:200])  # PosX
    return re.findall(r"[^\W_]+", re.sub(r"\(.*\)|\[.*\]", "", name).lower())


def names_axes(cells: list[str]) -> bool:
    x, y = (_axis_matches(cells, axis)[0] for axis in "xy")
    return bool((x and y and x != y) or stated_frame(cells))
