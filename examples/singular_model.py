"""Fit a closed curve to points. Its mass is all on the curve, so the likelihood is no guide."""

import matplotlib.pyplot as plt
import torch

from register.losses import Sinkhorn, fit_model

HARMONICS = torch.arange(1, 5)
# The true model, a heart: its x and y from cos t … cos 4t and sin t … sin 4t.
HEART = torch.tensor([[0, 0, 0, 0, 12, 0, -4, 0], [13, -5, -2, -1, 0, 0, 0, 0]]) / 16


def codes(angles):
    phases = angles[:, None] * HARMONICS
    return torch.cat([phases.cos(), phases.sin()], dim=1)


def measure(count=2000, steps=40):
    """Return the data, the true, first and fitted curves, and the loss at each step."""
    torch.manual_seed(0)
    data = codes(2 * torch.pi * torch.rand(count)) @ HEART.T
    model = torch.nn.Linear(8, 2)
    with torch.no_grad():  # start from a small circle, far from the data
        model.weight.zero_()[[0, 1], [4, 0]] = 0.3
        model.bias.copy_(torch.tensor([2.0, 0.6]))

    turn = codes(torch.linspace(0, 2 * torch.pi, count // 2))
    first = model(turn).detach()
    # Adam would move the high harmonics as fast as the low ones, and could tie a knot.
    descent = torch.optim.SGD(model.parameters(), lr=0.5)
    history = fit_model(model, turn, data, Sinkhorn(blur=0.05), steps=steps, optimiser=descent)
    return data, turn @ HEART.T, first, model(turn).detach(), history


def draw(data, truth, first, fitted, history):
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
    left.plot(*data.T, ".", color="0.75", label="Data")
    left.plot(*first.T, "C1", label="Start")
    left.plot(*fitted.T, "C0", label="Fitted")
    error = torch.cdist(fitted, truth).amin(1).mean()
    left.set(title=f"The fitted curve is {error:.3f} from the true one", aspect="equal")
    left.legend(loc="lower right")
    right.semilogy(history)
    right.set(title="Sinkhorn divergence", xlabel="Step")
    return figure


if __name__ == "__main__":
    draw(*measure()).savefig("singular_model.png")
