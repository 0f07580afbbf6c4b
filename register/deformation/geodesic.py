"""One geodesic, as the data that defines it."""

from dataclasses import dataclass

from torch import Tensor

from register import engine
from register.deformation.euler import shoot_euler
from register.deformation.shooting import Flow, hamiltonian, shoot

INTEGRATORS = {"midpoint": shoot, "euler": shoot_euler}


@dataclass(frozen=True, eq=False)
class Geodesic:
    """Initial control points and momenta, each (C, D), for the kernel Σ w exp(−d² / 2σ²)."""

    control_points: Tensor
    momenta: Tensor
    widths: tuple[float, ...]
    weights: tuple[float, ...]
    steps: int
    integrator: str = "midpoint"

    @property
    def kernel(self) -> engine.Kernel:
        return engine.gaussian(self.widths, self.weights)

    @property
    def energy(self) -> Tensor:
        return hamiltonian(self.kernel, self.control_points, self.momenta)

    def flow(self, like: Tensor, time: float = 1.0) -> Flow:
        """Shoot up to `time`, in the precision and on the device of `like`."""
        q, p = self.control_points.to(like), self.momenta.to(like)
        return INTEGRATORS[self.integrator](self.kernel, q, p, self.steps, time)
