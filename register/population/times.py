"""Times as users have them: numbers in any unit, or dates, which count in days."""

import math
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np

from register.errors import OptionError

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def as_number(time: Any) -> tuple[float, bool]:
    """Return a time as a number, and whether it was a date. Text may spell either."""
    try:
        if isinstance(time, timedelta | np.timedelta64):
            return float(time / np.timedelta64(1, "D")), False
        if not isinstance(time, date | np.datetime64) and math.isfinite(number := float(time)):
            return number, False
    except (TypeError, ValueError):
        pass
    try:
        moment = datetime.fromisoformat(str(time))
    except ValueError:
        raise OptionError(f"{time!r} is neither a number nor a date like 2024-03-31") from None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) / timedelta(days=1), True


def as_numbers(times: list[Any]) -> tuple[np.ndarray, bool]:
    """Return times that a line can be fitted to, and whether they were dates."""
    converted = list(map(as_number, times))
    if len({is_date for _, is_date in converted}) > 1:
        raise OptionError("the times mix dates and numbers")
    if len(set(converted)) < 2:
        raise OptionError("a regression needs at least two different times")
    return np.array([number for number, _ in converted]), converted[0][1]


def as_text(number: float, is_date: bool) -> str:
    """Spell a time so that it can be part of a file's name."""
    if not is_date:
        return f"{number:.12g}"
    moment = EPOCH + timedelta(seconds=round(number * 86400))
    return moment.strftime("%Y-%m-%dT%H%M%S").removesuffix("T000000")
