"""Slide a blob away from its copy, and see which losses can still tell how far it has gone."""

import matplotlib.pyplot as plt
import torch

from register.losses import MMD, Energy, Sinkhorn, hellinger, kl, total_variation

LOSSES = {
    "Narrow MMD": MMD(blur=0.1),
    "Energy distance": Energy(),
    "Sinkhorn": Sinkhorn(blur=0.1),
}
DIVERGENCES = {"KL": kl, "Total variation": total_variation, "Hellinger": hellinger}


def measure(pixels=20):
    """Return the shifts and each loss along them, for a blob that is `pixels` across."""
    grid = torch.cartesian_prod(torch.arange(4 * pixels + 1), torch.arange(pixels + 1)) / pixels
    shifts = torch.arange(3 * pixels + 1) / pixels

    def blob(shift):
        heights = (0.249 - (grid - torch.tensor([0.5 + shift, 0.5])).square().sum(1)).relu()
        return heights / heights.sum()

    b = blob(0)
    curves = {name: [] for name in DIVERGENCES | LOSSES}
    for a in map(blob, shifts):
        for name, divergence in DIVERGENCES.items():  # these compare weights, pixel by pixel
            curves[name].append(divergence(a, b).item())
        for name, loss in LOSSES.items():  # and these know where the pixels are
            curves[name].append(loss(grid[a > 0], grid[b > 0], a[a > 0], b[b > 0]).item())
    return shifts, curves


def draw(shifts, curves):
    figure, axes = plt.subplots(2, 3, figsize=(9, 4.6), sharex=True, layout="constrained")
    for panel, (name, values) in zip(axes.flat, curves.items(), strict=True):
        panel.axvspan(0, 1, color="0.92")
        panel.plot(shifts, values, marker=".", markevery=[0], clip_on=False)
        panel.set(title=name, xlim=(0, 3), xticks=range(4), ylim=(0, None))
    axes[0, 0].set_yticks([0])
    axes[0, 0].text(1.5, 0.9 * axes[0, 0].get_ylim()[1], "infinite at any shift", ha="center")
    figure.supxlabel("Shift, in diameters; the blobs overlap in the grey band", size="medium")
    return figure


if __name__ == "__main__":
    draw(*measure()).savefig("weak_and_strong.png")
