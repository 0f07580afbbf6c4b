"""Time the engine's reductions beside PyKeOps: python benchmarks/engine.py [POINTS]"""

import sys

import torch
from pykeops.torch import LazyTensor
from timing import best_seconds

from register import engine

COUNT = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
WIDTH = 0.1

torch.manual_seed(0)
x, y, b = torch.rand(3, COUNT, 3)
h = torch.randn(COUNT)


def keops_exponent(x):
    return -LazyTensor(x[:, None]).sqdist(LazyTensor(y[None])) / (2 * WIDTH**2)


RIVALS = {
    "kernel sum": (
        lambda x: engine.kernel_sum(engine.gaussian(WIDTH), x, y, b),
        lambda x: (keops_exponent(x).exp() * LazyTensor(b[None])).sum(1),
    ),
    "soft-min": (
        lambda x: engine.softmin(WIDTH**2, 2, x, y, h),
        lambda x: (
            -(WIDTH**2) * (keops_exponent(x) + LazyTensor(h[None, :, None])).logsumexp(1)[:, 0]
        ),
    ),
}


def forward(operation):
    return lambda: operation(x)


def with_backward(operation):
    moving = x.clone().requires_grad_()
    return lambda: torch.autograd.grad(operation(moving).square().sum(), moving)[0]


print(f"{COUNT:,} × {COUNT:,} points in 3-D, float32, {torch.get_num_threads()} threads")
for name, operations in RIVALS.items():
    for mode in (forward, with_backward):
        ours, keops = map(mode, operations)
        torch.testing.assert_close(ours(), keops(), rtol=0, atol=1e-4 * keops().abs().max().item())
        mine, theirs = best_seconds(ours, keops)
        print(
            f"{name:11}{mode.__name__:15}register {mine * 1e3:7.1f} ms   "
            f"PyKeOps {theirs * 1e3:7.1f} ms   {theirs / mine:5.1f} times as fast"
        )
