# Owner(s): ["module: linear algebra"]
"""qr, svd and lstsq of matrices with many rows and few columns, and of their transposes."""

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
    DOUBLES,
    DRIVERS,
    DTYPES,
    assert_accurate,
    beside_a_guard_page,
    bits,
    matrices_of_any_rank,
    orthogonality_ratio,
    policy,
    product_ratio,
    routes_of,
    taking,
    threads,
    wide,
    without_rescues,
)

try:
    from torch.linalg import svd_ex
except ImportError:  # A stock torch, with the kernels loaded into it.
    from aten_overlay import svd_ex

# The lengths leave every kind of remainder in a vector.
TALL = ((2, 1), (65, 1), (67, 3), (96, 4), (111, 9), (129, 16), (1030, 5))
SHAPES = (*TALL, *((n, m) for m, n in TALL))


def oblong(case):
    shorter = min(case.n, 16)
    sides = (2 * shorter + 7 * case.m, shorter)
    return case.dominant(*(sides if case.flag() else sides[::-1]))


def qr(case):
    return (oblong(case),), {"mode": case.choice("reduced", "complete", "r")}


def svdvals(case):
    return (oblong(case),), {}


def lstsq(case):
    A = oblong(case)
    return (A, case.randn(A.size(-2), min(case.k, 16))), {"driver": case.choice(*DRIVERS[2:])}


class TestTallMatrices(TestCase):
    @onlyCPU
    def test_layouts(self, device):
        check_layouts(self, "tiled", "qr", linalg.qr, qr)
        check_layouts(self, "tiled", "svdvals", linalg.svdvals, svdvals)
        check_layouts(self, "tiled", "lstsq", linalg.lstsq, lstsq)

    @onlyCPU
    def test_fits_take_tiles_unasked(self, device):
        for shape in ((8, 1000, 8), (8, 8, 1000)):
            A, B = torch.randn(shape), torch.randn(8, shape[1], 1)
            self.assertEqual(routes_of(linalg.qr, A)[1], ["tiled"])
            self.assertEqual(routes_of(linalg.pinv, A)[1][0], "tiled")
            self.assertEqual(routes_of(linalg.lstsq, A, B)[1], ["tiled"])

    @onlyCPU
    @dtypes(*DTYPES)
    def test_qr_is_accurate(self, device, dtype):
        for m, n in SHAPES:
            A, scale = matrices_of_any_rank(m, n, dtype, count=1)
            for mode in ("reduced", "complete") if m < 200 else ("reduced",):
                with taking("tiled", "qr"):
                    Q, R = linalg.qr(A, mode)
                self.assertEqual(R, R.triu(), atol=0, rtol=0)
                assert_accurate(orthogonality_ratio(Q), (m, n))
                assert_accurate(product_ratio(A, wide(Q) @ (wide(R) / scale), scale), (m, n))

    @onlyCPU
    @dtypes(*DTYPES)
    def test_svd_is_accurate(self, device, dtype):
        for m, n in SHAPES:
            A, scale = matrices_of_any_rank(m, n, dtype, count=1)
            k = min(m, n)
            for full in (False, True) if 64 < max(m, n) < 200 else (False,):
                with taking("tiled", "svd"), without_rescues():
                    U, S, Vh = linalg.svd(A, full)
                product = (wide(U[..., :k]) * (wide(S)[:, None] / scale)) @ wide(Vh[:, :k])
                sides = (A, product) if m > n else (A.mT, product.mT)
                assert_accurate(product_ratio(*sides, scale), (m, n))
                assert_accurate(orthogonality_ratio(U), (m, n))
                assert_accurate(orthogonality_ratio(Vh.mH), (m, n))

    @onlyCPU
    @dtypes(*DTYPES)
    def test_long_columns_lose_no_digits_in_lanes(self, device, dtype):
        # Sums of equal terms, as in an intercept, round the same way at every step.
        for m, n in ((512, 2), (2047, 2)):
            A = torch.randn(40, m, n, dtype=dtype)
            A[:20, :, 0] = torch.rand(20, 1) + 1
            with taking("lanes", "qr", "svd"):
                Q, R = linalg.qr(A)
                U, S, Vh = linalg.svd(A, False)
            for product in (wide(Q) @ wide(R), wide(U) * wide(S)[:, None] @ wide(Vh)):
                error = linalg.matrix_norm(product - A) / linalg.matrix_norm(A)
                self.assertLess(error.max(), 6 * torch.finfo(dtype).eps, (m, n))

    @onlyCPU
    @dtypes(*DOUBLES)
    def test_signs_belong_to_the_matrix(self, device, dtype):
        for m, n in SHAPES[1:]:
            A = torch.randn(3, m, n, dtype=dtype)
            with taking("tiled", "svd"):
                expected = linalg.svd(A, False)
            for route in ("lanes", "lapack"):
                with policy(route):
                    self.assertEqual(linalg.svd(A, False), expected, msg=f"{m}x{n} {route}")
            self.assertEqual(linalg.svd(A[1], False), [x[1] for x in expected])

    @onlyCPU
    @dtypes(*DOUBLES)
    @parametrize("driver", DRIVERS)
    def test_lstsq_gives_all_of_stocks_results(self, device, dtype, driver):
        for m, n in SHAPES:
            A, B = torch.randn(4, m, n, dtype=dtype), torch.randn(4, m, 3, dtype=dtype)
            inner = max(1, min(m, n) // 2)
            deficient = A[..., :inner] @ torch.randn(inner, n, dtype=dtype)
            for matrices in (A,) if driver == "gels" else (A, deficient):
                with taking("tiled", "lstsq"), without_rescues():
                    results = linalg.lstsq(matrices, B, 1e-10, driver=driver)
                # Stock's gelsy may start from stale pivots, and has no further results.
                with policy("stock"):
                    expected = linalg.lstsq(matrices, B, 1e-10, driver=driver.replace("y", "d"))
                for index in (0, 2) if driver == "gelsy" else range(4):
                    self.assertEqual(results[index], expected[index])

    @onlyCPU
    @dtypes(*DTYPES)
    def test_lstsq_at_the_ends_of_the_range(self, device, dtype):
        A, X = torch.randn(2, 150, 4, dtype=dtype), torch.randn(2, 4, 2, dtype=dtype)
        info = torch.finfo(dtype)
        for scale in (1e4 * info.tiny, 3e-3 * info.max):
            for driver in DRIVERS:
                with taking("tiled", "lstsq"):
                    solution = linalg.lstsq(A * scale, (A @ X) * scale, driver=driver).solution
                self.assertEqual(solution, X)

    @onlyCPU
    @parametrize("bad", (math.nan, math.inf))
    def test_a_bad_matrix_is_reported_and_spoils_no_other(self, device, bad):
        for shape in ((5, 300, 4), (5, 4, 300)):
            A = torch.randn(shape)
            with taking("tiled", "qr", "svd"):
                expected = linalg.qr(A)
                A[2, -1, -1] = bad
                Q, R = linalg.qr(A)
                self.assertFalse(R[2].isfinite().all())
                self.assertEqual((Q[3:], R[3:]), [x[3:] for x in expected], atol=0, rtol=0)
                if math.isnan(bad):
                    self.assertRaisesRegex(linalg.LinAlgError, "element 2", linalg.svd, A, False)
                U, S, Vh, info = svd_ex(A, False)
                self.assertEqual(info.tolist(), [0, 0, 1, 0, 0])
                self.assertTrue(S[2].isnan().all())
                self.assertEqual(U[3:] * S[3:, None] @ Vh[3:], A[3:], atol=1e-4, rtol=0)

    @onlyCPU
    @dtypes(*DTYPES)
    def test_threads_and_alignment_change_no_bit(self, device, dtype):
        def results(A):
            with taking("tiled", "qr", "svd", "lstsq"):
                return *linalg.qr(A), *linalg.svd(A, False), linalg.lstsq(A, A[..., :2])[0]

        for shape in ((40, 333, 7), (40, 7, 333)):
            A = torch.randn(shape, dtype=dtype)
            with threads(1):
                expected = results(A)
            for at_end in (False, True):
                with threads(2):
                    others = results(beside_a_guard_page(A, at_end))
                for x, y in zip(others, expected, strict=True):
                    self.assertTrue(bits(x).equal(bits(y)))


instantiate_device_type_tests(TestTallMatrices, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
