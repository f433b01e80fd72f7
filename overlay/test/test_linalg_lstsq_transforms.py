# Owner(s): ["module: linear algebra"]
"""lstsq under vmap and torch.compile."""

import itertools
import warnings

import torch
from torch import linalg
from torch._subclasses.fake_tensor import DynamicOutputShapeException, FakeTensorMode
from torch.testing._internal.common_device_type import instantiate_device_type_tests, onlyCPU
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests

from batched_linalg_utils import DRIVERS


def solution(A, B):
    return linalg.lstsq(A, B).solution


class TestLstsqTransforms(TestCase):
    @parametrize("sides", ((), (2,)))
    @parametrize("in_dims", ((0, 0), (0, None), (None, 0)))
    def test_vmap(self, device, in_dims, sides):
        # A batch as long as a side can be mistaken for one.
        for count, m, n in ((7, 5, 3), (4, 4, 4), (3, 3, 5)):
            A = torch.randn(count, m, n, dtype=torch.float64, device=device)
            B = torch.randn(count, m, *sides, dtype=torch.float64, device=device)
            operands = [x if dim == 0 else x[0] for x, dim in zip((A, B), in_dims, strict=True)]
            pairs = zip(operands[0].expand_as(A), operands[1].expand_as(B), strict=True)
            # The slow fallback warns.
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                X = torch.vmap(solution, in_dims)(*operands)
            self.assertEqual(X, torch.stack([linalg.pinv(a) @ b for a, b in pairs]))

    @onlyCPU
    @parametrize("driver", DRIVERS)
    def test_fake_results_are_laid_out_as_real_ones(self, device, driver):
        shapes = itertools.product(((), (2, 3)), ((5, 3), (4, 4), (3, 5)), ((), (1,), (2,)))
        for batch, (m, n), sides in shapes:
            A = torch.randn(*batch, m, n, dtype=torch.complex64)
            B = torch.randn(*batch, m, *sides, dtype=torch.complex64)
            real = linalg.lstsq(A, B, driver=driver)
            with FakeTensorMode() as mode:
                operands = mode.from_tensor(A), mode.from_tensor(B)
                if m > n and driver in ("gelsd", "gelss"):
                    with self.assertRaises(DynamicOutputShapeException):
                        linalg.lstsq(*operands, driver=driver)
                    continue
                fake = linalg.lstsq(*operands, driver=driver)
            for x, y in zip(fake, real, strict=True):
                torch._prims_common.compare_tensor_meta(x, y, check_strides=True)

    def test_a_step_compiles_to_one_graph(self, device):
        A = torch.randn(6, 5, 3, dtype=torch.float64, device=device, requires_grad=True)
        B = torch.randn(6, 5, 2, dtype=torch.float64, device=device, requires_grad=True)

        def step(function):
            X = function(A, B)
            return X, torch.autograd.grad(X.square().sum(), (A, B))

        compiled = torch.compile(solution, backend="aot_eager", fullgraph=True)
        self.assertEqual(step(compiled), step(solution))


instantiate_device_type_tests(TestLstsqTransforms, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
