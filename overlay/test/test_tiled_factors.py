# Owner(s): ["module: linear algebra"]
"""LU, Cholesky and eigh of real matrices that are too large for lanes, up to a side of 128."""

import math

import torch
from torch import linalg
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
)
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests

from batched_linalg_families import FAMILIES, Draw, draw
from batched_linalg_layouts import check_layouts
from batched_linalg_utils import (
    assert_accurate,
    beside_a_guard_page,
    bits,
    full_rank_matrices,
    inverse_ratio,
    lu_ratio,
    orthogonality_ratio,
    policy,
    positive_definite,
    product_ratio,
    routes_of,
    solve_ratio,
    taking,
    threads,
    wide,
    without_rescues,
)

REALS = (torch.float32, torch.float64)
# These leave every kind of remainder in a vector and in a panel.
SIDES = (1, 2, 7, 33, 66, 79, 96, 113, 128)


def square(case):
    case.dtype = case.dtype.to_real()
    return case.dominant(case.n + 2 * case.m)


def lu_factor(case):
    A = square(case)
    return (A[..., torch.randperm(A.size(-1)), :],), {}


def cholesky(case):
    return (square(case),), {"upper": case.flag()}


def eigvalsh(case):
    return (square(case),), {"UPLO": case.choice("L", "U")}


def covariances(count, n, dtype):
    X = torch.randn(count, n, 2 * n, dtype=dtype)
    return X @ X.mT


class TestTiledFactors(TestCase):
    @onlyCPU
    def test_layouts(self, device):
        check_layouts(self, "tiled", "lu_factor", linalg.lu_factor, lu_factor)
        check_layouts(self, "tiled", "cholesky", linalg.cholesky, cholesky)
        check_layouts(self, "tiled", "cholesky_inverse", torch.cholesky_inverse, cholesky)
        check_layouts(self, "tiled", "eigvalsh", linalg.eigvalsh, eigvalsh)

    @onlyCPU
    def test_middle_sizes_take_tiles_unasked(self, device):
        for n in (65, 128):
            A = covariances(4, n, torch.float32)
            for function in (linalg.lu_factor, linalg.det, linalg.cholesky, linalg.eigh):
                self.assertEqual(set(routes_of(function, A)[1]), {"tiled"})
        self.assertNotIn("tiled", routes_of(linalg.lu_factor, torch.randn(2, 129, 129))[1])

    @onlyCPU
    @dtypes(*REALS)
    def test_lu_is_accurate(self, device, dtype):
        for n in SIDES:
            A, scale = full_rank_matrices(n, n, dtype, count=1)
            with taking("tiled", "lu_factor"):
                LU, pivots = linalg.lu_factor(A)
            assert_accurate(lu_ratio(A, *torch.lu_unpack(LU, pivots), scale), n)
            self.assertLessEqual(LU.tril(-1).abs().max(), 1)
            for columns in (1, 3):
                B = A @ torch.randn(n, columns, dtype=dtype)
                for adjoint in (False, True):
                    with taking("tiled", "lu_solve"):
                        X = linalg.lu_solve(LU, pivots, B, adjoint=adjoint)
                    assert_accurate(solve_ratio(A.mT if adjoint else A, X, B, scale), n)

    @onlyCPU
    @dtypes(*REALS)
    def test_singular_matrices_are_reported_as_by_stock(self, device, dtype):
        for n in (66, 113):
            A = torch.randn(40, n, n, dtype=dtype)
            A[:20, :, n // 2] = 0
            A[20:, n - 2] = A[20:, 5]
            with taking("tiled", "lu_factor"):
                info = linalg.lu_factor_ex(A).info
            with policy("stock"):
                expected = linalg.lu_factor_ex(A).info
            self.assertEqual(info[:20], expected[:20])
            self.assertGreaterEqual(info.count_nonzero(), expected.count_nonzero())

    @onlyCPU
    @dtypes(*REALS)
    def test_cholesky_is_accurate(self, device, dtype):
        for n in SIDES:
            A, scale = (x[::3] for x in positive_definite(n, dtype))
            with taking("tiled", "cholesky", "cholesky_inverse"):
                L = linalg.cholesky(A)
                X = torch.cholesky_inverse(L)
            self.assertEqual(L, L.tril(), atol=0, rtol=0)
            self.assertEqual(X, X.mT, atol=0, rtol=0)
            assert_accurate(product_ratio(A, wide(L) @ (wide(L).mT / scale), scale), n)
            assert_accurate(inverse_ratio(A, X, scale), n)

    @onlyCPU
    @parametrize("bad", (-1.0, 0.0, math.nan, math.inf))
    def test_cholesky_fails_where_stock_does(self, device, bad):
        A = covariances(6, 70, torch.float32)
        for matrix, row in zip(A, (0, 15, 16, 47, 69), strict=False):
            matrix[row, row] = bad
        with taking("tiled", "cholesky"):
            L, info = linalg.cholesky_ex(A)
        with policy("stock"):
            expected = linalg.cholesky_ex(A)
        # Some LAPACKs let NaN through.
        self.assertEqual(info.tolist(), [1, 16, 17, 48, 70, 0] if math.isnan(bad) else expected[1])
        self.assertEqual(L[-1], expected.L[-1])

    @onlyCPU
    @dtypes(*REALS)
    def test_eigh_is_accurate(self, device, dtype):
        for n in (1, 2, 7, 79, 128):
            A = torch.cat([draw(family, Draw(1, n, n, dtype)) for family in FAMILIES])
            A = A.tril() + A.tril(-1).mT
            with taking("tiled", "eigh"), without_rescues():
                L, V = linalg.eigh(A)
            self.assertEqual(L, L.sort().values, atol=0, rtol=0)
            assert_accurate(orthogonality_ratio(V), n)
            assert_accurate(product_ratio(A, (wide(V) * wide(L)[:, None]) @ wide(V).mT), n)

    @onlyCPU
    def test_mixed_units_leave_eigenvalues_positive(self, device):
        A = draw("covariance_of_mixed_units", Draw(12, 80, 80, torch.float32))
        with taking("tiled", "eigvalsh"):
            self.assertGreater(linalg.eigvalsh(A / A.amax((1, 2), keepdim=True)).min(), 0)

    @onlyCPU
    def test_signs_belong_to_the_matrix(self, device):
        for n in (40, 100):
            A = covariances(5, n, torch.float64)
            with taking("tiled", "eigh"):
                expected = linalg.eigh(A)
            with policy("lapack"):
                self.assertEqual(linalg.eigh(A), expected)
            self.assertEqual(linalg.eigh(A[3]), [x[3] for x in expected])

    @onlyCPU
    @dtypes(*REALS)
    def test_threads_neighbours_and_alignment_change_no_bit(self, device, dtype):
        def results(A):
            with taking("tiled", "lu_factor", "cholesky", "eigh"):
                return *linalg.lu_factor(A), linalg.cholesky(A), *linalg.eigh(A)

        A = covariances(21, 67, dtype)
        with threads(1):
            expected = results(A)
        for at_end in (False, True):
            with threads(2):
                others = results(beside_a_guard_page(A.flip(0), at_end))
            for x, y in zip(others, expected, strict=True):
                self.assertTrue(bits(x.flip(0)).equal(bits(y)))


instantiate_device_type_tests(TestTiledFactors, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
