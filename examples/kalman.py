"""A bank of Kalman filters: each tracks one target in 3-D from noisy positions."""

import torch
from compare import compare
from torch import Tensor

TARGETS, STEPS, DT = 20_000, 20, 0.1

torch.manual_seed(0)
# The state is a position and a velocity. Each target has a sensor noise of its own.
F = torch.eye(6) + DT * torch.diag(torch.ones(3), 3)
Q = 1e-4 * torch.eye(6)
noise_root = 0.2 * torch.eye(3) + 0.1 * torch.rand(TARGETS, 3, 3)
R = noise_root @ noise_root.mT

truth = torch.randn(TARGETS, 6, 1)
measurements = []
for _ in range(STEPS):
    truth = F @ truth
    measurements.append(truth[:, :3] + noise_root @ torch.randn(TARGETS, 3, 1))


def track() -> Tensor:
    x = torch.zeros(TARGETS, 6, 1)
    P = torch.eye(6).repeat(TARGETS, 1, 1)
    for z in measurements:
        x, P = (x.mT @ F.T).mT, (P @ F.T).mT @ F.T + Q
        gain = torch.linalg.solve(P[:, :3, :3] + R, P[:, :, :3], left=False)
        x = x + gain @ (z - x[:, :3])
        P = P - gain @ P[:, :3]
    return x


print(f"{TARGETS} Kalman filters over {STEPS} steps")
filtered, measured = ((x[:, :3] - truth[:, :3]).std() for x in (compare(track), measurements[-1]))
print(f"position error: {filtered:.3f} filtered, {measured:.3f} as measured")
