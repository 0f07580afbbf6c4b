"""Raise the blur, and watch the Sinkhorn divergence run from Wasserstein-1 to the energy MMD."""

import matplotlib.pyplot as plt
import torch
from scipy.optimize import linear_sum_assignment

from register.losses import Energy, Sinkhorn


def measure(count=400, levels=26):
    """Return two samples, the divergence at each blur, and its two limits."""
    torch.manual_seed(0)
    ring = torch.nn.functional.normalize(torch.randn(count, 2)) + 0.05 * torch.randn(count, 2)
    blob = 0.25 * torch.randn(count, 2) + torch.tensor([0.3, 0.0])
    blurs = torch.logspace(-3, 2, levels).tolist()
    values = [Sinkhorn(blur, p=1)(ring, blob).item() for blur in blurs]

    costs = torch.cdist(ring, blob).numpy()  # an exact assignment, to compare with
    limits = costs[linear_sum_assignment(costs)].mean(), Energy()(ring, blob).item()
    return (ring, blob), blurs, values, limits


def draw(samples, blurs, values, limits):
    figure, (left, right) = plt.subplots(
        1, 2, figsize=(9, 3.4), width_ratios=(1, 2), layout="constrained"
    )
    for points, colour in zip(samples, ("0.5", "C4"), strict=True):
        left.plot(*points.T, ".", markersize=3, color=colour)
    left.set(title="Two samples", aspect="equal")
    right.semilogx(blurs, values, ".-", label="Sinkhorn, p = 1")
    right.axhline(limits[0], color="C1", linestyle="--", label="Wasserstein-1, exact")
    right.axhline(limits[1], color="C2", linestyle="--", label="MMD for the kernel −|x − y|")
    right.set(title="Their divergence", xlabel="Blur", ylim=(0, None))
    right.legend(loc="upper right", bbox_to_anchor=(1, 0.92))
    return figure


if __name__ == "__main__":
    draw(*measure()).savefig("wasserstein_to_mmd.png")
