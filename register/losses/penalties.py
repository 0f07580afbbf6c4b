"""What a plan pays for marginals that differ from the measures, as the dual sees it.

`low` is a soft-min of the other side's potential. Given it, a point's best potential is `best`,
and the point then sends exp((best − low) / ε) times its mass.
"""

import math
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class KullbackLeibler:
    """ρ KL(marginal | measure). With ρ = ∞ the marginals are imposed."""

    rho: float
    epsilon: float

    @property
    def damping(self) -> float:
        return 1 / (1 + self.epsilon / self.rho)

    def best(self, low: Tensor) -> Tensor:
        return low * self.damping

    def halfway(self, potential: Tensor, low: Tensor) -> Tensor:
        return (potential + self.best(low)) / 2

    def log_sent(self, low: Tensor) -> Tensor:
        return low / -(self.rho + self.epsilon)

    def worth(self, potential: Tensor) -> Tensor:
        """Return the dual's gain per unit of mass: ρ (1 − e^(−potential / ρ)), or its limit."""
        return potential if self.rho == math.inf else -self.rho * (-potential / self.rho).expm1()

    def marginal_cost(self, low: Tensor) -> Tensor:
        """Return the derivative of the dual in a point's mass: `worth`, less ε · sent."""
        return self.worth(self.best(low)) / self.damping - self.epsilon


@dataclass(frozen=True)
class TotalVariation:
    """ρ Σ |marginal − measure|, which keeps potentials within ±ρ."""

    rho: float
    epsilon: float

    def best(self, low: Tensor) -> Tensor:
        return low.clamp(-self.rho, self.rho)

    def halfway(self, potential: Tensor, low: Tensor) -> Tensor:
        """Reach a bound, and do not creep up on it: the dual is not flat there."""
        return self.best((potential + low) / 2)

    def log_sent(self, low: Tensor) -> Tensor:
        return (self.best(low) - low) / self.epsilon

    def worth(self, potential: Tensor) -> Tensor:
        return potential

    def marginal_cost(self, low: Tensor) -> Tensor:
        return self.best(low) - self.epsilon * self.log_sent(low).exp()


Penalty = KullbackLeibler | TotalVariation
PENALTIES: dict[str, type[Penalty]] = {"kl": KullbackLeibler, "tv": TotalVariation}
