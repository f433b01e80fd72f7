"""Aligns many point sets with their rotated, shifted and noisy copies, by Kabsch's method."""

import torch
from compare import compare
from torch import Tensor

SETS, POINTS = 50_000, 12

torch.manual_seed(0)
skew = torch.randn(SETS, 3, 3)
true_rotation = torch.linalg.matrix_exp(skew - skew.mT)
source = torch.randn(SETS, POINTS, 3)
target = source @ true_rotation.mT + torch.randn(SETS, 1, 3) + 0.01 * torch.randn_like(source)


def align() -> Tensor:
    covariance = (target - target.mean(1, keepdim=True)).mT @ (
        source - source.mean(1, keepdim=True)
    )
    U, _, Vh = torch.linalg.svd(covariance)
    # The best orthogonal matrix may be a reflection.
    U[:, :, -1] *= torch.linalg.det(U @ Vh).sign()[:, None]
    return U @ Vh


print(f"{SETS} sets of {POINTS} points")
print(f"mean error of a rotation's entry: {(compare(align) - true_rotation).abs().mean():.4f}")
