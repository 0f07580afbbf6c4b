"""The commands of a study."""

from collections.abc import Callable

from .atlas import atlas, groups
from .growth import predict, regress, transport
from .model import generate, project

COMMANDS: list[Callable[..., None]] = [
    atlas,
    groups,
    generate,
    project,
    regress,
    predict,
    transport,
]
