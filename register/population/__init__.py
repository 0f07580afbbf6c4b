"""Many shapes at once: batches, atlases, modes, comparisons, regression and transport."""

from register.population.atlases import Atlas
from register.population.batches import batch
from register.population.building import atlas
from register.population.groups import Comparison, compare
from register.population.metadata import read_column
from register.population.model import ShapeModel
from register.population.regression import Regression, regress
from register.population.transporting import Transported, transport

__all__ = [
    "Atlas",
    "Comparison",
    "Regression",
    "ShapeModel",
    "Transported",
    "atlas",
    "batch",
    "compare",
    "read_column",
    "regress",
    "transport",
]
