# Owner(s): ["module: linear algebra"]
"""The batched routes of the triangular solves have LAPACK's accuracy."""

import itertools
import math

import torch
from torch import linalg
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
)
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests

from batched_linalg_layouts import check_layouts
from batched_linalg_utils import (
    DTYPES,
    ROUTES,
    SIZES,
    assert_accurate,
    assert_neighbours_do_not_matter,
    full_rank_matrices,
    solve_ratio,
    taking,
)


class TestTriangular(TestCase):
    @onlyCPU
    @dtypes(*DTYPES)
    def test_every_flag(self, device, dtype):
        flags = itertools.product((False, True), repeat=3)
        for (upper, left, unit), n in itertools.product(flags, SIZES[:-1]):
            A, scale = full_rank_matrices(n, n, dtype, count=1)
            T = linalg.qr(A).R
            if unit:
                T, scale = T / T.diagonal(0, -2, -1)[..., None], 1
                T.diagonal(0, -2, -1).fill_(1)
            read = T.where(torch.ones(n, n, dtype=torch.bool).triu(int(unit)), math.nan)
            T, read = (T, read) if upper else (T.mH, read.mH)
            B = (torch.randn(len(A), n, 1 + 5 * n % 19, dtype=dtype) * scale).to(dtype)
            with taking("lanes", "solve_triangular"):
                X = linalg.solve_triangular(
                    read, B if left else B.mT, upper=upper, left=left, unitriangular=unit
                )
            with taking("lanes", "solve_triangular"):
                Y, copy = torch.triangular_solve(B, read, upper, not left, unit)
            self.assertEqual(copy, read, atol=0, rtol=0)
            for solution in (X if left else X.mT, Y):
                assert_accurate(solve_ratio(T if left else T.mT, solution, B, scale), n)

    @onlyCPU
    def test_the_deprecation_is_still_said(self, device):
        A = torch.eye(3).repeat(40, 1, 1)
        with (
            taking("lanes", "solve_triangular"),
            self.assertWarnsOnceRegex(UserWarning, ".*deprecated"),
        ):
            torch.triangular_solve(A, A)

    @onlyCPU
    @dtypes(*DTYPES)
    def test_neighbours(self, device, dtype):
        A, B = torch.randn(2, 301, 6, 6, dtype=dtype)
        assert_neighbours_do_not_matter(
            "solve_triangular", lambda A, B: linalg.solve_triangular(A, B, upper=True), A, B
        )

    @onlyCPU
    @parametrize("route", ROUTES)
    @parametrize("legacy", (False, True))
    def test_layouts(self, device, route, legacy):
        def call(case):
            A, B = case.dominant(case.n), case.randn(case.n, case.k, broadcast=True)
            flags = {"upper": case.flag(), "unitriangular": case.flag()}
            if legacy:
                return (B, A), {**flags, "transpose": case.flag()}
            return ((A, B), flags) if case.flag() else ((A, B.mT), {**flags, "left": False})

        function = torch.triangular_solve if legacy else linalg.solve_triangular
        check_layouts(self, route, "solve_triangular", function, call)


instantiate_device_type_tests(TestTriangular, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
