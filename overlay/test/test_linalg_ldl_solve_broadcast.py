# Owner(s): ["module: linear algebra"]
"""ldl_solve pairs each right-hand side with its own factors."""

import torch
from torch import linalg
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    skipCPUIfNoLapack,
    skipCUDAIfNoCusolver,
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


class TestLdlSolveBroadcast(TestCase):
    @skipCPUIfNoLapack
    @skipCUDAIfNoCusolver
    @dtypes(torch.float64, torch.complex128)
    @parametrize("n", (1, 3, 70))
    def test_broadcast_factors(self, device, dtype, n):
        for A_batch, B_batch in BATCHES:
            A = torch.randn(*A_batch, n, n, dtype=dtype, device=device)
            A, B = A + A.mT, torch.randn(*B_batch, n, 2, dtype=dtype, device=device)
            factors = linalg.ldl_factor(A)
            for LD, pivots in (factors, [odd_strides(x, len(A_batch)) for x in factors]):
                self.assertEqual(A @ linalg.ldl_solve(LD, pivots, B), B)


instantiate_device_type_tests(TestLdlSolveBroadcast, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
