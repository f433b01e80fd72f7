# Owner(s): ["module: linear algebra"]
"""inv reads its input before it writes an out= that lies on it."""

import itertools

import torch
from torch import linalg
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    skipCPUIfNoLapack,
    skipCUDAIfNoMagmaAndNoCusolver,
)
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests


class TestInvInPlace(TestCase):
    @skipCPUIfNoLapack
    @skipCUDAIfNoMagmaAndNoCusolver
    @dtypes(torch.float64, torch.complex128)
    @parametrize("n", (3, 70))
    def test_out_on_the_input(self, device, dtype, n):
        A = torch.randn(4, n, n, dtype=dtype, device=device) / n + 2 * torch.eye(n, device=device)
        expected = linalg.inv(A)
        # The result lies exactly on the input, or starts one matrix further.
        for column_major, shift in itertools.product((False, True), (0, 1)):
            memory = A.new_zeros(5, n, n)
            memory = memory.mT if column_major else memory
            linalg.inv(memory[:4].copy_(A), out=memory[shift : 4 + shift])
            self.assertEqual(memory[shift : 4 + shift], expected)


instantiate_device_type_tests(TestInvInPlace, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
