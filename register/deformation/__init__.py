"""Geodesic shooting, and the transforms made of it."""

from register.deformation.geodesic import Geodesic
from register.deformation.shooting import Flow, hamiltonian, shoot
from register.deformation.transform import Transform

__all__ = ["Flow", "Geodesic", "Transform", "hamiltonian", "shoot"]
