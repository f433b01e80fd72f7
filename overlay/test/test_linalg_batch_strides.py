# Owner(s): ["module: linear algebra"]
"""Kernels find each matrix whatever the stride of a batch dimension of size 1."""

import torch
from torch import linalg
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    skipCPUIfNoLapack,
    skipCUDAIfNoMagmaAndNoCusolver,
)
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests

# The batch shapes of the factors and of B.
BATCHES = (((5, 1), (5, 1)), ((5, 1), (5, 7)), ((1,), (4,)), ((1, 1), (2, 3)), ((3,), (2, 3)))


def odd_strides(x, batch_dims):
    """The same tensor, with a stride of 1 in each batch dimension of size 1."""
    strides = [
        1 if d < batch_dims and size == 1 else stride
        for d, (size, stride) in enumerate(zip(x.shape, x.stride(), strict=True))
    ]
    return x.as_strided(x.shape, strides)


class TestBatchStrides(TestCase):
    @skipCPUIfNoLapack
    @skipCUDAIfNoMagmaAndNoCusolver
    @dtypes(torch.float64, torch.complex128)
    @parametrize("n", (1, 3, 70))
    def test_lu_solve(self, device, dtype, n):
        for A_batch, B_batch in BATCHES:
            A = torch.randn(*A_batch, n, n, dtype=dtype, device=device)
            A, B = A + A.mT, torch.randn(*B_batch, n, 2, dtype=dtype, device=device)
            factors = (odd_strides(x, len(A_batch)) for x in linalg.lu_factor(A))
            self.assertEqual(A @ linalg.lu_solve(*factors, B), B)

    @skipCPUIfNoLapack
    @skipCUDAIfNoMagmaAndNoCusolver
    @dtypes(torch.float64)
    def test_ldl_factor_into_odd_strides(self, device, dtype):
        A = torch.randn(5, 1, 3, 3, dtype=dtype, device=device)
        expected = linalg.ldl_factor(A)
        out = tuple(odd_strides(torch.zeros_like(x), 2) for x in expected)
        self.assertEqual(tuple(linalg.ldl_factor(A, out=out)), tuple(expected))

    @skipCPUIfNoLapack
    @skipCUDAIfNoMagmaAndNoCusolver
    @dtypes(torch.float64)
    @parametrize("n", (3, 70))
    def test_vmap_of_forward_mode_det(self, device, dtype, n):
        A = torch.randn(4, n, n, dtype=dtype, device=device) / n + torch.eye(n, device=device)
        directions = torch.randn(2, n, n, dtype=dtype, device=device)

        def derivatives(A):
            return torch.vmap(lambda dA: torch.func.jvp(linalg.det, (A,), (dA,))[1])(directions)

        gradient = linalg.det(A)[:, None, None] * linalg.inv(A).mT
        self.assertEqual(
            torch.vmap(derivatives)(A), torch.einsum("bij,dij->bd", gradient, directions)
        )


instantiate_device_type_tests(TestBatchStrides, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
