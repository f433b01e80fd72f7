# Owner(s): ["module: linear algebra"]
"""The Cholesky family's batched routes have LAPACK's accuracy and conventions."""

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
    inverse_ratio,
    policy,
    positive_definite,
    product_ratio,
    rescues,
    solve_ratio,
    taking,
    wide,
)


def only(A, upper):
    """The other triangle holds NaN."""
    inside = torch.ones(A.shape[-2:], dtype=torch.bool)
    return A.where(inside.triu() if upper else inside.tril(), math.nan)


class TestCholesky(TestCase):
    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("upper", (False, True))
    def test_accuracy(self, device, dtype, upper):
        for n in SIZES:
            A, scale = positive_definite(n, dtype)
            B = (torch.randn(len(A), n, 1 + n % 19, dtype=dtype) * scale).to(dtype)
            with taking("lanes", "cholesky", "cholesky_solve", "cholesky_inverse"):
                F = linalg.cholesky(only(A, upper), upper=upper)
                X = torch.cholesky_solve(B, only(F, upper), upper)
                inverse = torch.cholesky_inverse(only(F, upper), upper)
            L = wide(F.mH if upper else F)
            self.assertEqual(L, L.tril(), atol=0, rtol=0)
            self.assertEqual(inverse, inverse.mH, atol=0, rtol=0)
            assert_accurate(product_ratio(A, L @ (L.mH / scale), scale), n)
            assert_accurate(solve_ratio(A, X, B, scale), n)
            assert_accurate(inverse_ratio(A, inverse, scale), n)

    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("route", ROUTES)
    def test_info_is_the_first_bad_minor(self, device, dtype, route):
        for bad in (0, -1):
            A = torch.eye(7, dtype=dtype).repeat(8, 1, 1)
            A[range(1, 8), range(7), range(7)] = bad
            A[1:, 6, 6] = bad
            with taking(route, "cholesky"):
                L, info = linalg.cholesky_ex(A)
                self.assertEqual(info.tolist(), list(range(8)))
                self.assertTrue(L.isfinite().all())
                with self.assertRaisesRegex(linalg.LinAlgError, r"element 1\).*minor of order 1"):
                    linalg.cholesky(A)
        with (
            policy(route),
            self.assertRaisesRegex(linalg.LinAlgError, r"element 3\).*element 6 is"),
        ):
            torch.cholesky_inverse(
                torch.eye(7, dtype=dtype) * (torch.arange(28) != 26).view(4, 1, 7)
            )

    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("upper", (False, True))
    def test_an_infinite_diagonal_entry_is_left_to_lapack(self, device, dtype, upper):
        A = (torch.eye(4, dtype=dtype) + 0.1).repeat(5, 1, 1)
        A[range(4), range(4), range(4)] = math.inf
        with policy("stock"):
            expected = linalg.cholesky_ex(A, upper=upper)
        before = rescues()
        with taking("lanes", "cholesky"):
            self.assertEqual(linalg.cholesky_ex(A, upper=upper), expected)
        self.assertEqual(rescues() - before, 4)

    @onlyCPU
    def test_nan_shows_in_info(self, device):
        A = torch.eye(3).repeat(3, 1, 1)
        A[1, 2, 0] = math.nan
        with taking("lanes", "cholesky"):
            self.assertEqual(linalg.cholesky_ex(A).info.tolist(), [0, 3, 0])

    @onlyCPU
    @dtypes(*DTYPES)
    def test_neighbours(self, device, dtype):
        A = positive_definite(7, dtype)[0].repeat(9, 1, 1)
        L = linalg.cholesky(A)
        assert_neighbours_do_not_matter("cholesky", linalg.cholesky_ex, A)
        assert_neighbours_do_not_matter("cholesky_solve", lambda L, B: B.cholesky_solve(L), L, A)
        assert_neighbours_do_not_matter(
            "cholesky_inverse", torch.cholesky_inverse, L, bad=(math.nan,)
        )

    @onlyCPU
    @parametrize("route", ROUTES)
    @parametrize("op", ("cholesky", "cholesky_solve", "cholesky_inverse"))
    def test_layouts(self, device, route, op):
        def call(case):
            A = case.dominant(case.n).triu(1)
            A = A + A.mH + 3 * torch.eye(case.n)
            arguments = (case.randn(case.n, case.k), A) if op == "cholesky_solve" else (A,)
            return arguments, {"upper": case.flag()}

        check_layouts(
            self, route, op, getattr(torch, op) if "_" in op else linalg.cholesky_ex, call
        )


instantiate_device_type_tests(TestCholesky, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
