# Owner(s): ["module: linear algebra"]
"""eigh and eigvalsh never give numbers for a matrix that holds NaN or Inf."""

import itertools
import math

import torch
from torch import linalg
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
    skipCPUIfNoLapack,
    skipCUDAIfNoMagmaAndNoCusolver,
)
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests


class TestEighNotFinite(TestCase):
    @onlyCPU  # The fault is in how LAPACK treats such input.
    @skipCPUIfNoLapack
    @dtypes(torch.float32, torch.complex128)
    @parametrize("uplo", "LU")
    def test_a_bad_diagonal_entry_shows(self, device, dtype, uplo):
        functions = (linalg.eigvalsh, lambda A, uplo: linalg.eigh(A, uplo).eigenvalues)
        for n, bad, function in itertools.product((2, 3, 70), (math.nan, math.inf), functions):
            values = torch.arange(1, n + 1, dtype=dtype.to_real(), device=device)
            A = values.diag().repeat(3, 1, 1).to(dtype)
            A[1, 0, 0] = bad
            if n > 2:
                self.assertRaisesRegex(linalg.LinAlgError, r"element 1\)", function, A, uplo)
            else:
                L = function(A, uplo)
                self.assertTrue(L[1].isnan().all())
                self.assertEqual(L[::2], values.expand(2, n))

    @skipCPUIfNoLapack
    @skipCUDAIfNoMagmaAndNoCusolver
    @dtypes(torch.float32, torch.complex128)
    def test_the_other_triangle_is_not_read(self, device, dtype):
        values = torch.arange(1, 5, dtype=dtype.to_real(), device=device)
        A = (values.diag() + values.new_full((4, 4), math.nan).triu(1)).to(dtype)
        self.assertEqual(linalg.eigvalsh(A, "L"), values)
        self.assertEqual(linalg.eigvalsh(A.mT, "U"), values)


instantiate_device_type_tests(TestEighNotFinite, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
