"""Lengths that users give: in the data's units (0.5), or as a share of a shape's size ("1%")."""

import math

from register.errors import OptionError

Length = float | str


def in_units(length: Length, size: float, name: str = "a length") -> float:
    """Return a length in the units of `size`."""
    text = str(length).strip()
    try:
        value = float(text.removesuffix("%")) if isinstance(length, str) else float(length)
    except (TypeError, ValueError):
        value = math.nan
    if not 0 < value < math.inf:
        raise OptionError(f"{name} must be a positive length, such as 0.5 or 1%, not {text!r}")
    if not 1e-30 < value < 1e30:
        raise OptionError(f"{name} must be between 1e-30 and 1e30, not {text}")
    return value * size / 100 if text.endswith("%") else value
