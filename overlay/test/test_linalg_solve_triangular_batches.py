# Owner(s): ["module: linear algebra"]
"""solve_triangular solves every system of a batch, of any shape and at any offset."""

import torch
from torch import linalg
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    skipCPUIfNoLapack,
)
from torch.testing._internal.common_utils import TestCase, run_tests


class TestSolveTriangularBatches(TestCase):
    def check(self, A, B):
        X = linalg.solve_triangular(A, B, upper=True)
        self.assertEqual(A.triu() @ X, B)

    def systems(self, batch, device, dtype):
        A = torch.rand(*batch, 4, 4, dtype=dtype, device=device) + 4 * torch.eye(4, device=device)
        return A, torch.rand(*batch, 4, 3, dtype=dtype, device=device)

    @skipCPUIfNoLapack
    @dtypes(torch.float32)
    def test_several_batch_dimensions(self, device, dtype):
        self.check(*self.systems((2, 3), device, dtype))

    @skipCPUIfNoLapack
    @dtypes(torch.float32)
    def test_operands_that_are_slices(self, device, dtype):
        A, B = self.systems((3,), device, dtype)
        self.check(A[1:, 1:, 1:], B[1:, 1:, 1:])


instantiate_device_type_tests(
    TestSolveTriangularBatches, globals(), only_for=("cpu", "cuda", "mps"), allow_mps=True
)

if __name__ == "__main__":
    run_tests()
