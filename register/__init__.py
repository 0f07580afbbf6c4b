"""Diffeomorphic registration of meshes, curves and point clouds.

Names load on first use, so that the command line can answer `--help` without importing torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from register import interop, losses, population
    from register.deformation import Transform
    from register.errors import RegisterError
    from register.fitting import Result, fit
    from register.io import read, write
    from register.shapes.shape import Shape

__all__ = [
    "RegisterError",
    "Result",
    "Shape",
    "Transform",
    "fit",
    "interop",
    "losses",
    "population",
    "read",
    "write",
]

_MODULES = {
    "RegisterError": "errors",
    "Result": "fitting",
    "Shape": "shapes.shape",
    "Transform": "deformation",
    "fit": "fitting",
    "read": "io",
    "write": "io",
}


def __getattr__(name: str) -> Any:
    if name in ("interop", "losses", "population"):
        return importlib.import_module(f"register.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'register' has no attribute {name!r}")
    return getattr(importlib.import_module(f"register.{_MODULES[name]}"), name)
