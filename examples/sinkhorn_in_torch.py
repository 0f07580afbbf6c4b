"""Use the Sinkhorn divergence in a training loop: recover a linear map from unpaired samples."""

import torch

from register.losses import Sinkhorn

torch.manual_seed(0)
true_map = torch.tensor([[1.5, 0.4], [0.0, 0.7]])
x, y = torch.rand(1000, 2), torch.rand(1000, 2) @ true_map.T + 2

model = torch.nn.Linear(2, 2)
torch.nn.init.eye_(model.weight)
optimiser = torch.optim.Adam(model.parameters(), lr=0.05)
sinkhorn, latest = Sinkhorn(blur=0.05), None
for _ in range(200):
    latest = sinkhorn.solve(model(x), y, start=latest)  # starts from the last step's potentials
    optimiser.zero_grad()
    latest.value.backward()
    optimiser.step()

print(f"Found\n{model.weight.detach()}\nfor\n{true_map}")
