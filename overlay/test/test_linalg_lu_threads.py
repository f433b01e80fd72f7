# Owner(s): ["module: linear algebra"]
"""A batched LU factorization is right after set_num_threads."""

from concurrent.futures import ThreadPoolExecutor

import torch
from torch import linalg
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
    skipCPUIfNoLapack,
)
from torch.testing._internal.common_utils import TestCase, run_tests


class TestLuThreads(TestCase):
    def setUp(self):
        TestCase.setUp(self)
        if hasattr(torch.ops.aten_overlay, "install"):
            self.skipTest("the fix is compiled into torch, and the drop-in runs on a stock torch")

    @onlyCPU
    @skipCPUIfNoLapack
    @dtypes(torch.float64)
    def test_lapack_starts_no_threads_inside_the_batch_loop(self, device, dtype):
        self.addCleanup(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(2)
        for count in (2, 5):
            # MKL would give each matrix of this size several threads.
            A = torch.randn(count, 200, 200, dtype=dtype, device=device)
            # A new thread has new workers, which set MKL up on their first use.
            with ThreadPoolExecutor() as pool:
                P, L, U = torch.lu_unpack(*pool.submit(linalg.lu_factor, A).result())
            self.assertEqual(P @ L @ U, A)


instantiate_device_type_tests(TestLuThreads, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
