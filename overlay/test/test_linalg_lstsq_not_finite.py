# Owner(s): ["module: linear algebra"]
"""NaN or Inf in the input of lstsq gives NaN in the solutions that depend on it."""

import math

import torch
from torch import linalg
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
    skipCPUIfNoLapack,
)
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests


class TestLstsqNotFinite(TestCase):
    def setUp(self):
        TestCase.setUp(self)
        if hasattr(torch.ops.aten_overlay, "install"):
            self.skipTest("the fix is compiled into torch, and the drop-in runs on a stock torch")

    @onlyCPU  # The fault is in how LAPACK's drivers treat such input.
    @skipCPUIfNoLapack
    @dtypes(torch.float32, torch.complex128)
    @parametrize("driver", ("gels", "gelsy", "gelsd", "gelss"))
    @parametrize("bad", (math.nan, math.inf))
    def test_nan_stays_in_its_system(self, device, dtype, driver, bad):
        A = torch.randn(3, 6, 3, dtype=dtype, device=device) / 8 + torch.eye(6, 3, device=device)
        B = torch.randn(3, 6, 2, dtype=dtype, device=device)
        expected = linalg.pinv(A) @ B
        A[0, 2, 1] = B[1, 5, 1] = bad
        expected[0] = expected[1, :, 1] = math.nan
        X, _, rank, values = linalg.lstsq(A, B, driver=driver)
        self.assertEqual(X.isnan(), expected.isnan())
        self.assertEqual(X[~X.isnan()], expected[~X.isnan()])
        self.assertEqual(rank.tolist(), [] if driver == "gels" else [0, 3, 3])
        if driver in ("gelsd", "gelss"):
            self.assertTrue(values[0].isnan().all())
            self.assertEqual(values[1:], linalg.svdvals(A[1:]))


instantiate_device_type_tests(TestLstsqNotFinite, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
