"""Fitting a torch module to data, where the best parameters are known."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from register.errors import OptionError, ShapeError
from register.losses import MMD, Energy, Sinkhorn, fit_model

CENTRE = torch.tensor([1.0, -0.5, 0.25])


class Ball(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.centre = torch.nn.Parameter(torch.zeros(3))
        self.radius = torch.nn.Parameter(torch.tensor(1.0))

    def forward(self, codes):
        return self.centre + self.radius * codes


def noise(count):
    return torch.randn(count, 3)


def gap_of_means(source, target):
    means = [m.weights @ m.points.double() for m in (source, target)]
    return (means[0] - means[1]).square().sum()


@pytest.mark.parametrize("loss", [None, MMD(1.0), Energy() + gap_of_means])
def test_a_full_batch_recovers_the_model_that_made_the_data(loss):
    model, codes = Ball(), noise(20)
    history = fit_model(model, codes, CENTRE + 0.5 * codes.flip(0), loss, steps=100, rate=0.1)
    assert len(history) == 100 and history[-1] < history[0] / 100
    assert_close(model.centre.data, CENTRE, atol=0.01, rtol=0)
    assert model.radius.item() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("fixed_codes", [False, True])
def test_mini_batches_follow_the_weights_of_the_data(fixed_codes):
    model, data = Ball(), torch.cat([9 + noise(500), CENTRE + 0.5 * noise(2000), noise(500) - 5])
    weights = torch.cat([torch.zeros(500), torch.full((2000,), 7.0), torch.zeros(500)])
    latent = noise(3000) if fixed_codes else noise
    fit_model(model, latent, data, Energy(unbiased=True), weights=weights, batch_size=32, steps=200)
    assert_close(model.centre.data, CENTRE, atol=0.06, rtol=0)
    assert model.radius.item() == pytest.approx(0.5, abs=0.04)


def test_a_line_search_finds_the_weighted_mean_of_arrays_of_any_shape():
    model, data, weights = Ball(), noise(10), torch.rand(10)
    optimiser = torch.optim.LBFGS([model.centre], line_search_fn="strong_wolfe")
    images = data.reshape(10, 3, 1).double().numpy()
    options = {"weights": weights.tolist(), "steps": 1, "optimiser": optimiser}
    fit_model(model, torch.zeros(1, 3), images, Sinkhorn(0.1), **options)
    assert_close(model.centre.data, weights @ data / weights.sum(), atol=1e-4, rtol=0)


def test_float64_arrays_and_numpy_counts_suit_a_float32_embedding():
    loss = Sinkhorn(0.3, embedding=torch.nn.Linear(3, 4), iterations=np.int64(5))
    assert len(fit_model(Ball(), noise, noise(9).double().numpy(), loss, steps=np.int64(2))) == 2


def test_senseless_arguments_are_refused_before_the_model_changes():
    model = Ball()
    for name, count in ("steps", 0), ("steps", 2.5), ("batch_size", 0):
        with pytest.raises(OptionError, match=f"{name} must be a positive count"):
            fit_model(model, noise, noise(5), **{name: count})
    with pytest.raises(ShapeError, match="target has a point that is not finite"):
        fit_model(model, noise, noise(5) / 0)
    with pytest.raises(ShapeError, match="source is 3-D and the target 1-D"):
        fit_model(model, noise, torch.rand(5))
    assert model.radius == 1
