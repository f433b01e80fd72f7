"""Inverse optimal control: finds the costs for which a regulator acts as an expert does."""

import torch
from torch import Tensor

import aten_overlay

CARTS, STEPS, DT = 200, 150, 0.05

torch.manual_seed(0)
aten_overlay.enable()

# Each cart balances a pole of its own length. The state is the cart's position and speed, and
# the pole's angle and its rate. The input is the cart's acceleration.
length = 0.3 + torch.rand(CARTS)
rates = torch.zeros(CARTS, 5, 5)
rates[:, 0, 1] = rates[:, 2, 3] = rates[:, 1, 4] = 1
rates[:, 3, 2], rates[:, 3, 4] = 9.81 / length, -1 / length
A, B = torch.linalg.matrix_exp(DT * rates)[:, :4].split([4, 1], dim=-1)
R = torch.eye(1)


def gain(costs: Tensor) -> Tensor:
    """The best feedback u = -K x, for these costs of the four states."""
    X = aten_overlay.solve_discrete_are(A, B, torch.diag(costs), R)
    K: Tensor = torch.linalg.solve(R + B.mT @ X @ B, B.mT @ X @ A)
    return K


true_costs = torch.tensor([4.0, 0.5, 300.0, 20.0])
states = torch.randn(CARTS, 4, 16) * torch.tensor([[1], [1], [0.1], [0.1]])
actions = -gain(true_costs) @ states + 0.01 * torch.randn(CARTS, 1, 16)

log_costs = torch.zeros(4, requires_grad=True)
optimizer = torch.optim.LBFGS([log_costs], max_iter=STEPS, line_search_fn="strong_wolfe")


def mismatch() -> Tensor:
    optimizer.zero_grad()
    loss = (gain(log_costs.exp()) @ states + actions).square().mean()
    loss.backward()
    return loss


optimizer.step(mismatch)
costs = log_costs.detach().exp()
print(f"the costs behind {actions.numel()} noisy actions of {CARTS} carts")
print("true   ", *(f"{cost:7.2f}" for cost in true_costs))
print("learned", *(f"{cost:7.2f}" for cost in costs))
print(f"largest relative error: {(costs / true_costs - 1).abs().max():.3f}")
