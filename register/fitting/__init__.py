"""Find the transform that carries one shape onto another."""

from register.fitting.api import fit
from register.fitting.compare import distance
from register.fitting.options import Options
from register.fitting.result import Result, output_paths

__all__ = ["Options", "Result", "distance", "fit", "output_paths"]
