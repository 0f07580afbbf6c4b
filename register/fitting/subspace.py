"""Confine a fit to a few modes of momenta, under a Gaussian prior."""

import torch
from torch import Tensor


class Subspace:
    """The momenta `origin` + Σ z_b `basis`_b, whose energy is ½ |z|². It works in float64.

    `curvature`, (B, B), approximates the objective's Hessian in z.
    """

    def __init__(self, origin: Tensor, basis: Tensor, curvature: Tensor) -> None:
        self.origin, self.basis = origin.flatten(), basis.flatten(1)
        self.duals = torch.linalg.pinv(self.basis).T
        self.steps = torch.linalg.solve(curvature, self.basis)

    def coordinates(self, momenta: Tensor) -> Tensor:
        return self.duals @ (momenta.flatten() - self.origin)

    def energy(self, momenta: Tensor) -> Tensor:
        return self.coordinates(momenta).square().sum().to(momenta) / 2

    def precondition(self, gradient: Tensor) -> Tensor:
        return (self.basis @ gradient.double() @ self.steps).to(gradient)

    def confine(self, flat: Tensor) -> Tensor:
        """Drop the rounding errors that lead out, which L-BFGS would learn to follow."""
        return (self.origin + self.coordinates(flat) @ self.basis).to(flat)
