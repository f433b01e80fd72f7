# Owner(s): ["module: linear algebra"]
"""lstsq writes only its own tensors when A is broadcast over the batch of B."""

import torch
from torch import linalg
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    skipCPUIfNoLapack,
    skipCUDAIfNoMagmaAndNoCusolver,
)
from torch.testing._internal.common_utils import TestCase, run_tests


class TestGelsBroadcast(TestCase):
    @skipCPUIfNoLapack
    @skipCUDAIfNoMagmaAndNoCusolver
    @dtypes(torch.float64, torch.complex128)
    def test_nothing_beyond_the_infos_is_written(self, device, dtype):
        A = torch.randn(2, 1, 6, 4, dtype=dtype, device=device) / 8 + torch.eye(6, 4, device=device)
        X = torch.randn(2, 500, 4, 1, dtype=dtype, device=device)
        B = A @ X
        # CUDA's allocator puts the op's infos in a gap between these tensors. A gap has room
        # for 128 integers, and so not for one info for each system.
        neighbours = [torch.ones(128, dtype=torch.int32, device=device) for _ in range(2000)][::2]
        self.assertEqual(linalg.lstsq(A, B, driver="gels").solution, X)
        self.assertTrue(torch.cat(neighbours).all())


instantiate_device_type_tests(TestGelsBroadcast, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
