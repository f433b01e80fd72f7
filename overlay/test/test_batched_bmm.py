# Owner(s): ["module: linear algebra"]
"""Small bmm and baddbmm in lanes."""

import itertools
import math

import torch
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
)
from torch.testing._internal.common_utils import TestCase, run_tests

from batched_linalg_layouts import check_layouts
from batched_linalg_utils import (
    DTYPES,
    assert_neighbours_do_not_matter,
    taking,
)


class TestBmm(TestCase):
    @onlyCPU
    @dtypes(*DTYPES)
    def test_every_tile_edge(self, device, dtype):
        for m, k, n in itertools.product((1, 2, 3, 4, 7, 16), (1, 5, 16), (1, 2, 5, 16)):
            # Sums of small integers are exact.
            A, B, C = (
                (4 * torch.randn(19, *sides, 2)).round() for sides in ((m, k), (k, n), (m, n))
            )
            A, B, C = (
                (torch.view_as_complex(x) if dtype.is_complex else x[..., 0]).to(dtype)
                for x in (A, B, C)
            )
            expected = (A[..., None] * B[:, None]).sum(-2)
            beta, alpha = (2j, 1 - 3j) if dtype.is_complex else (2, -3)
            for function, result in (
                (lambda A, B, C: A @ B, expected),
                (
                    lambda A, B, C, beta=beta, alpha=alpha: C.baddbmm(A, B, beta=beta, alpha=alpha),
                    beta * C + alpha * expected,
                ),
                (lambda A, B, C: (C * math.nan).baddbmm(A, B, beta=0), expected),
            ):
                with taking("lanes", "bmm"):
                    self.assertEqual(function(A, B, C), result, atol=0, rtol=0)

    @onlyCPU
    @dtypes(*DTYPES)
    def test_neighbours(self, device, dtype):
        assert_neighbours_do_not_matter("bmm", torch.bmm, *torch.randn(2, 301, 5, 5, dtype=dtype))

    @onlyCPU
    def test_factors_are_not_read_if_alpha_is_zero(self, device):
        ones = torch.ones(2000, 8, 8)
        with taking("lanes", "bmm"):
            self.assertEqual(torch.baddbmm(ones, ones, ones, alpha=2), 17 * ones)
            self.assertEqual(torch.baddbmm(ones, ones * math.nan, ones, beta=2, alpha=0), 2 * ones)
            nan = ones * math.nan
            self.assertEqual(torch.baddbmm(nan, nan, nan, beta=0, alpha=0), 0 * ones)

    @onlyCPU
    def test_layouts(self, device):
        def call(case):
            sides = [min(side, 16) for side in (case.m, case.n, case.k)]
            pair = (case.randn(*sides[:2]), case.randn(*sides[1:]))
            return [x.reshape(math.prod(case.batch), *x.shape[-2:]) for x in pair], {}

        check_layouts(self, "lanes", "bmm", torch.bmm, call)


instantiate_device_type_tests(TestBmm, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
