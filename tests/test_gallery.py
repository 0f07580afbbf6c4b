"""Each example of the gallery, at a small size, shows what its page says and draws its figure."""

import io
import math
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment

from register.losses import Energy

EXAMPLES = Path(__file__).parents[1] / "examples"


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def drawn(name, **size):
    """Return what an example measures, having rendered its figure."""
    names = example(name)
    results = names["measure"](**size)
    plt.switch_backend("agg")
    figure = names["draw"](*results)
    figure.savefig(io.BytesIO(), dpi=20)
    plt.close(figure)
    return results


def test_only_the_weak_losses_feel_a_blob_that_has_left():
    shifts, curves = drawn("weak_and_strong", pixels=4)
    assert curves["KL"] == [0] + [math.inf] * 12
    for name in "Total variation", "Hellinger", "Narrow MMD":
        assert curves[name][-1] == pytest.approx(curves[name][6]) and curves[name][-1] > 0
    assert (np.diff(curves["Energy distance"]) > 0.05).all()
    assert curves["Sinkhorn"] == pytest.approx((shifts**2 / 2).tolist(), abs=1e-4)


def test_sinkhorn_places_the_points_of_a_bent_outline_better_than_mmd():
    _, errors = drawn("large_deformation", quality="draft")
    assert errors["Sinkhorn"].mean() < errors["MMD"].mean() < errors["Before"].mean() / 3


def test_the_blur_leads_from_wasserstein_to_mmd():
    _, _, values, limits = drawn("wasserstein_to_mmd", count=30, levels=6)
    assert (values[0], values[-1]) == pytest.approx(limits, rel=0.01)
    assert values == sorted(values, reverse=True)


def test_sample_complexity_has_the_slopes_of_the_theory():
    names = example("sample_complexity")
    counts, means = drawn("sample_complexity", counts=(16, 64, 256), dimensions=[5], repeats=8)
    slopes = {name: names["slope"](counts, values) for name, values in means[5].items()}
    assert slopes["Wasserstein-1"] == pytest.approx(-1 / 5, abs=0.1)
    assert slopes["√MMD"] == pytest.approx(-1 / 2, abs=0.1)
    assert slopes["√MMD"] < slopes["√Sinkhorn"] < slopes["Wasserstein-1"]

    x, y = torch.rand(2, 256, 5)
    costs = torch.cdist(x, y).numpy()
    exact = costs[linear_sum_assignment(costs)].mean()
    assert names["DISTANCES"]["Wasserstein-1"](x, y).item() == pytest.approx(exact, rel=0.01)


def test_a_curve_is_recovered_from_afar():
    _, truth, first, fitted, _ = drawn("singular_model", count=400, steps=15)
    assert torch.cdist(truth, first).min() > 0.5
    gaps = torch.cdist(truth, fitted)
    assert gaps.amin(0).mean() < 0.04 and gaps.amin(1).mean() < 0.04


def test_every_generator_learns_something_of_the_digits():
    samples, distances = drawn("digits_generator", steps=40, batch_size=32, count=60)
    grey = Energy()(samples["Real digits"], torch.full((1, 64), 0.5))  # about where they start
    real, *generated = distances.values()
    assert len(generated) == 4 and all(real < distance < 0.7 * grey for distance in generated)
