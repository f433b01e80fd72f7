# Owner(s): ["module: linear algebra"]
"""The driver gelsy of lstsq is free to choose the column order of each matrix."""

import torch
from torch import linalg
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
    skipCPUIfNoLapack,
)
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests


class TestGelsyPivots(TestCase):
    def setUp(self):
        TestCase.setUp(self)
        if hasattr(torch.ops.aten_overlay, "install"):
            self.skipTest("the fix is compiled into torch, and the drop-in runs on a stock torch")

    @onlyCPU  # No other device has this driver.
    @skipCPUIfNoLapack
    @dtypes(torch.float32, torch.complex128)
    @parametrize("n", (4, 70))
    def test_a_matrix_does_not_get_the_last_ones_pivots(self, device, dtype, n):
        # Every second matrix starts with a zero column, which has to move to the end.
        diagonals = torch.ones(10, n, dtype=dtype, device=device)
        diagonals[1::2, 0] = 0
        B = torch.ones(10, n, 1, dtype=dtype, device=device)
        X, _, rank, _ = linalg.lstsq(diagonals.diag_embed(), B, driver="gelsy")
        self.assertEqual(rank.tolist(), [n, n - 1] * 5)
        self.assertEqual(X[..., 0], diagonals)


instantiate_device_type_tests(TestGelsyPivots, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
