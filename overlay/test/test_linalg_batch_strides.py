# Owner(s): ["module: linear algebra"]
"""Kernels find each matrix whatever the stride of a batch dimension of size 1."""

import torch
from torch import linalg
from torch.testing._internal.common_utils import (
    TestCase,
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)

# The batch shapes of the factors and of B.
BATCHES = (((5, 1), (5, 1)), ((5, 1), (5, 7)), ((1,), (4,)), ((1, 1), (2, 3)), ((3,), (2, 3)))


def odd_strides(x, batch_dims):
    strides = [
        1 if d < batch_dims and size == 1 else stride
        for d, (size, stride) in enumerate(zip(x.shape, x.stride(), strict=True))
    ]
    return x.as_strided(x.shape, strides)


@instantiate_parametrized_tests
class TestBatchStrides(TestCase):
    @parametrize("dtype", (torch.float64, torch.complex128))
    @parametrize("n", (1, 3, 70))
    @parametrize("method", ("lu", "ldl"))
    def test_solve_with_factors(self, dtype, n, method):
        factor, solve = getattr(linalg, f"{method}_factor"), getattr(linalg, f"{method}_solve")
        for A_batch, B_batch in BATCHES:
            A = torch.randn(*A_batch, n, n, dtype=dtype)
            A, B = A + A.mT, torch.randn(*B_batch, n, 2, dtype=dtype)
            factors = (odd_strides(x, len(A_batch)) for x in factor(A))
            self.assertEqual(A @ solve(*factors, B), B)

    @parametrize("n", (3, 70))
    def test_vmap_of_forward_mode_det(self, n):
        A = torch.randn(4, n, n, dtype=torch.float64) / n + torch.eye(n)
        directions = torch.randn(2, n, n, dtype=torch.float64)

        def derivatives(A):
            return torch.vmap(lambda dA: torch.func.jvp(linalg.det, (A,), (dA,))[1])(directions)

        gradient = linalg.det(A)[:, None, None] * linalg.inv(A).mT
        self.assertEqual(
            torch.vmap(derivatives)(A), torch.einsum("bij,dij->bd", gradient, directions)
        )

    @parametrize("name", ("tril", "triu"))
    def test_triangle_into_any_batch_layout(self, name):
        triangle = getattr(torch, name)
        for first in (1, 2):
            x = torch.randn(5, first, 3, 3)
            memory = torch.zeros(1000)
            out = memory[: x.numel()].view(first, 5, 3, 3).transpose(0, 1)
            self.assertEqual(triangle(x, out=out), triangle(x))
            self.assertEqual(memory[x.numel() :].count_nonzero(), 0)


if __name__ == "__main__":
    run_tests()
