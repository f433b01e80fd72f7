# Owner(s): ["module: linear algebra"]
"""lstsq finds the rank and singular values of A even if B has no columns."""

import torch
from torch import linalg
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
    skipCPUIfNoLapack,
)
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests


class TestLstsqNoColumns(TestCase):
    @onlyCPU  # No other device has these drivers.
    @skipCPUIfNoLapack
    @dtypes(torch.float32, torch.complex128)
    @parametrize("driver", ("gelsd", "gelss"))
    def test_no_right_hand_side(self, device, dtype, driver):
        for *batch, m, n in ((3, 2), (2, 3), (4, 5, 5), (2, 80, 70)):
            A = torch.randn(*batch, m, n, dtype=dtype, device=device)
            X, residuals, rank, values = linalg.lstsq(A, A[..., :0], driver=driver)
            self.assertEqual((X.shape, residuals.numel()), ((*batch, n, 0), 0))
            self.assertEqual(rank, torch.full(batch, min(m, n), device=device))
            self.assertEqual(values, linalg.svdvals(A))


instantiate_device_type_tests(TestLstsqNoColumns, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
