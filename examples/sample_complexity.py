"""See how fast each loss between two samples of one law falls to zero, as the samples grow."""

import matplotlib.pyplot as plt
import numpy as np
import torch

from register.losses import MMD, W1, Sinkhorn

# MMD and Sinkhorn for p = 2 are squared distances, so take their roots.
DISTANCES = {
    "Wasserstein-1": W1(blur=0.002, tolerance=0.01),
    "√Sinkhorn": lambda x, y: Sinkhorn(blur=0.2)(x, y).sqrt(),
    "√MMD": lambda x, y: MMD(blur=0.5)(x, y).sqrt(),
}


def measure(counts=(32, 64, 128, 256, 512, 1024), dimensions=(3, 5, 8), repeats=30):
    """Return, for each dimension and distance, its means over uniform samples of a cube."""
    torch.manual_seed(0)
    means = {dimension: {name: [] for name in DISTANCES} for dimension in dimensions}
    for dimension in dimensions:
        for count in counts:
            pairs = torch.rand(repeats, 2, count, dimension)
            for name, distance in DISTANCES.items():
                means[dimension][name].append(np.mean([distance(x, y).item() for x, y in pairs]))
    return np.array(counts), means


def slope(counts, values):
    return np.polyfit(np.log(counts), np.log(values), 1)[0]


def draw(counts, means):
    figure = plt.figure(figsize=(9, 3.8), layout="constrained")
    axes = figure.subplots(1, len(means), sharey=True, squeeze=False)[0]
    for panel, (dimension, curves) in zip(axes, means.items(), strict=True):
        for name, values in curves.items():
            label = f"{name}: {slope(counts, values):.2f}".replace(" -", " −")
            panel.loglog(counts, np.divide(values, values[0]), "o-", markersize=4, label=label)
        for theory in -1 / dimension, -1 / 2:
            panel.loglog(counts, (counts / counts[0]) ** theory, "k:", linewidth=1)
        panel.set(title=f"d = {dimension}", xlabel="Points in each sample, n")
        panel.legend(title="Fitted slope", loc="lower left", fontsize="small")
    axes[0].set_ylabel("Mean distance, relative to the first")
    figure.supxlabel("Dotted lines have the slopes of the theory, −1/d and −1/2", size="medium")
    return figure


if __name__ == "__main__":
    draw(*measure()).savefig("sample_complexity.png")
