"""Time Sinkhorn's value and gradient beside GeomLoss, in high dimensions and in batches.

python benchmarks/library.py
"""

import torch
from sinkhorn import compare

torch.manual_seed(0)
for label, shape, blurs in (
    ("2,000 points in 64-D", (2000, 64), (1.0, 0.3)),
    ("64 batches of 256 points", (64, 256, 3), (0.3, 0.05)),
):
    x, y = torch.randn(shape), 0.8 * torch.randn(shape) + 0.2
    for blur in blurs:
        compare(f"{label}, blur {blur}", x, y, blur)
