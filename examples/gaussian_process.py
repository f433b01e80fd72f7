"""The posterior mean of one Gaussian process for many sets of observations at the same inputs."""

import torch
from compare import compare
from torch import Tensor

INPUTS, QUERIES, SETS, NOISE = 256, 100, 1024, 0.1

torch.manual_seed(0)
inputs = torch.rand(INPUTS, 1, dtype=torch.float64)
queries = torch.linspace(0, 1, QUERIES, dtype=torch.float64)[:, None]
phases = 2 * torch.pi * torch.rand(SETS, 1, 2)
observations = torch.sin(6 * inputs + phases) + NOISE * torch.randn(SETS, INPUTS, 2)


def kernel(a: Tensor, b: Tensor) -> Tensor:
    return torch.exp(-0.5 * ((a - b.T) / 0.2) ** 2)


def posterior_mean() -> Tensor:
    covariance = kernel(inputs, inputs) + NOISE**2 * torch.eye(INPUTS)
    return kernel(queries, inputs) @ torch.linalg.solve(covariance, observations)


print(f"{SETS} sets of {INPUTS} observations of 2 signals, with noise {NOISE}")
error = compare(posterior_mean) - torch.sin(6 * queries + phases)
print(f"error of the posterior mean: {error.std():.3f}")
