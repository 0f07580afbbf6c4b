"""Write down how to repeat a fit: as a command if there is one, and else in Python."""

import shlex
from dataclasses import fields
from typing import Any

from register import losses
from register.errors import OptionError
from register.fitting.options import LOSS_OPTIONS
from register.fitting.report import Fitted
from register.losses import Landmarks, Term
from register.losses.term import Sum


def input_names(report: dict[str, Any]) -> list[str]:
    """Return each source and its target in turn: a path, or the type of an object in memory."""
    sources, targets = report["source"], report["target"]
    if isinstance(sources, dict):
        return [side[name] for name in sources for side in (sources, targets)]
    return [sources, targets]


def command_of(fitted: Fitted, report: dict[str, Any]) -> str:
    if "command" in report:  # the fit was part of a study
        return report["command"]
    loss, options = fitted.loss, _changed(fitted.options)
    names, marks = input_names(report), report.get("landmarks", [])
    if isinstance(loss, Sum) and loss == loss.parts[0][1] + Landmarks():  # as `fit` adds them
        loss, marks = loss.parts[0][1], marks or ["landmarks"]  # only files are in the report
    by_name = _by_name(loss)

    if by_name is None or any(name.isidentifier() for name in names + marks):
        keywords = (by_name or {"loss": loss}) | options
        given = [f"{key}={value!r}" for key, value in keywords.items()]
        given += ["landmarks=landmarks"] if marks else []
        return f"register.fit({', '.join(['source', 'target', *given])})"

    words = ["register", *(f"./{name}" if name.startswith("-") else name for name in names)]
    for key, value in (by_name | options).items():
        flag = "--feature" if key == "features" else f"--{key.replace('_', '-')}"
        for each in value if isinstance(value, tuple) else [value]:
            words += [flag] if each is True else [flag, str(each)]
    return shlex.join([*words, *(["--landmarks", *marks] if marks else [])])


def _by_name(loss: Term) -> dict[str, Any] | None:
    """Return the keywords of `fit` that make this loss, if any do."""
    name = type(loss).__name__.lower()
    try:
        if type(losses.named(name)) is not type(loss):
            return None
    except OptionError:  # a user's own loss, whose fields may not even compare
        return None
    options = {key: value for key, value in _changed(loss).items() if key in LOSS_OPTIONS}
    return {"loss": name, **options} if losses.named(name, **options) == loss else None


def _changed(settings: Any) -> dict[str, Any]:
    """Return the fields of a dataclass that are not at their defaults."""
    values = ((field, getattr(settings, field.name)) for field in fields(settings))
    return {field.name: value for field, value in values if value != field.default}
