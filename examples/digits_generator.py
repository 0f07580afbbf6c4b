"""Train a network to draw digits, with Sinkhorn as its only loss. Needs scikit-learn."""

import itertools

import matplotlib.pyplot as plt
import torch
from sklearn.datasets import load_digits
from torch import nn

from register.losses import Energy, Sinkhorn, fit_model

CODE = 8  # dimensions of the noise that a digit is drawn from
BLURS = {"small blur": 0.3, "large blur": 3.0}  # two digits are typically 3 apart


def noise(count):
    return torch.randn(count, CODE)


def network(*widths):
    layers = [(nn.Linear(*pair), nn.ReLU()) for pair in itertools.pairwise(widths)]
    return nn.Sequential(*itertools.chain(*layers))[:-1]


def train(images, blur, learned, steps, batch_size):
    generator, features = network(CODE, 128, 128, 64).append(nn.Sigmoid()), network(64, 128, 32)

    def embedding(x):  # the learned part is bounded, or else it would only grow
        return torch.cat([x, 2 * nn.functional.normalize(features(x - 0.3), dim=-1)], dim=-1)

    loss = Sinkhorn(blur, embedding=embedding if learned else None, iterations=10)
    players = [
        {"params": generator.parameters()},
        {"params": features.parameters(), "lr": 1e-3, "maximize": True},  # tells the sides apart
    ]
    optimiser = torch.optim.Adam(players, lr=4e-3, betas=(0.5, 0.9))
    fit_model(
        generator, noise, images, loss, steps=steps, batch_size=batch_size, optimiser=optimiser
    )
    return generator.requires_grad_(False)


def measure(steps=1000, batch_size=128, count=400):
    """Return each generator's digits, and their energy distance from unseen real ones."""
    torch.manual_seed(0)
    images = torch.tensor(load_digits().data, dtype=torch.float32) / 16
    unseen, seen = images[torch.randperm(len(images))].tensor_split([count])
    samples = {"Real digits": seen[:count]}
    for cost, (size, blur) in itertools.product(("Fixed", "Learned"), BLURS.items()):
        generator = train(seen, blur, cost == "Learned", steps, batch_size)
        samples[f"{cost} cost, {size}"] = generator(noise(count))
    return samples, {name: Energy()(x, unseen).item() for name, x in samples.items()}


def draw(samples, distances):
    figure, axes = plt.subplots(len(samples), figsize=(9, 6.2), layout="constrained")
    for panel, (name, digits) in zip(axes, samples.items(), strict=True):
        tiles = nn.functional.pad(digits[:48].reshape(2, 24, 8, 8), (0, 0, 1, 1))
        sheet = tiles.transpose(1, 2).reshape(20, 192).numpy()
        panel.imshow(sheet, cmap="gray_r", vmin=0, vmax=1, interpolation="nearest")
        panel.set_title(
            f"{name}: {distances[name]:.3f} from unseen digits", loc="left", size="medium"
        )
        panel.axis("off")
    return figure


if __name__ == "__main__":
    draw(*measure()).savefig("digits_generator.png")
