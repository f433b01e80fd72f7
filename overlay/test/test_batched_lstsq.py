# Owner(s): ["module: linear algebra"]
"""The batched routes of lstsq have LAPACK's accuracy, and keep each driver's meaning."""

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
    DRIVERS,
    DTYPES,
    ROUTES,
    SHAPES,
    assert_accurate,
    assert_neighbours_do_not_matter,
    eps,
    full_rank_matrices,
    matrices_of_any_rank,
    norm,
    policy,
    taking,
    wide,
    with_singular_values,
)


class TestLstsq(TestCase):
    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("driver", DRIVERS)
    def test_residuals_are_small(self, device, dtype, driver):
        for m, n in SHAPES:
            kinds = full_rank_matrices if driver == "gels" else matrices_of_any_rank
            A, scale = kinds(m, n, dtype, count=1)
            k = 1 + 5 * m % 19
            B = (wide(A) @ wide(torch.randn(len(A), n, k, dtype=dtype))).to(dtype)
            with taking("lanes", "lstsq"):
                X = linalg.lstsq(A, B, driver=driver).solution
            precision, A, B, X = eps(A), wide(A) / scale, wide(B) / scale, wide(X)
            sizes = (norm(A) * norm(X)).clamp(min=1e-300)
            assert_accurate(norm(B - A @ X) / (max(m, n) * sizes * precision), (m, n))

    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("route", ROUTES)
    @parametrize("driver", DRIVERS)
    def test_mixed_ranks_give_the_minimum_norm_solution(self, device, dtype, route, driver):
        for m, n in ((1, 1), (4, 4), (9, 5), (5, 9), (32, 16)):
            k = min(m, n)
            ranks = torch.full((21,), k) if driver == "gels" else torch.arange(21) % (k + 1)
            values = torch.linspace(2, 1, k).double() * (torch.arange(k) < ranks[:, None])
            A = with_singular_values(values[:, None], 21, m, n, dtype)
            B = torch.randn(21, m, 3, dtype=dtype)
            with taking(route, "lstsq"):
                X, _, rank, singular_values = linalg.lstsq(
                    A.mT.contiguous().mT, B, 1e-4, driver=driver
                )
            with policy("stock"):
                expected = linalg.pinv(wide(A), rtol=1e-4) @ wide(B)
            unit = max(m, n) * norm(B) * eps(A)
            assert_accurate(norm(X - expected) / unit, (m, n))
            assert_accurate(
                norm(wide(A).mH @ (B - wide(A) @ wide(X))) / (unit * norm(A).clamp(min=1))
            )
            self.assertEqual(rank, ranks[: 0 if driver == "gels" else None])
            if driver in ("gelsd", "gelss"):
                self.assertEqual(singular_values, values.to(dtype.to_real()))

    @onlyCPU
    @dtypes(*DTYPES[1::2])
    @parametrize("driver", DRIVERS[1:])
    @parametrize("rcond", (0.3, 0.05, -1.0, 0.0, 2.0))
    def test_rcond_cuts_where_lapack_does(self, device, dtype, driver, rcond):
        for shape in ((8, 6), (6, 8), (7, 7)):
            A, B = torch.randn(50, *shape, dtype=dtype), torch.randn(50, shape[0], 2, dtype=dtype)
            with taking("lapack", "lstsq"):
                expected = linalg.lstsq(A, B, rcond, driver=driver)
            with taking("lanes", "lstsq"):
                self.assertEqual(linalg.lstsq(A, B, rcond, driver=driver), expected)

    @onlyCPU
    @parametrize("route", ROUTES)
    def test_entries_of_very_different_sizes_are_kept(self, device, route):
        def solve(diagonal, B, **options):
            A = (torch.eye(3, 2) * torch.tensor(diagonal)).repeat(64, 1, 1)
            with taking(route, "lstsq"):
                X = linalg.lstsq(A, torch.tensor([*B, 0]).repeat(64, 1), **options).solution
            expected = torch.tensor(B) / torch.tensor(diagonal)
            self.assertEqual(X, expected.expand(64, 2), rtol=1e-5, atol=0)

        for diagonal in ([1e20, 1e-20], [1e30, 1e-20], [1e-25, 1e25]):
            solve(diagonal, [1.0, 3.0], driver="gels")
        solve([1e20, 1e-20], [1.0, 3.0], driver="gelsy", rcond=0.0)
        for driver in DRIVERS:
            solve([1.0, 1.0], [1e25, 1e-25], driver=driver)

    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("shape", ((150, 70), (70, 70), (70, 150)))
    def test_gelsy_beyond_lanes_finds_dependent_columns_anywhere(self, device, dtype, shape):
        m, n = shape
        well_conditioned = with_singular_values(torch.linspace(2, 1, 70).double(), 1, m, n, dtype)[
            0
        ]
        B = torch.randn(m, 2, dtype=dtype)
        for copies in ([], [n - 1], [n - 3, n - 2, n - 1], [1], [5, 40], range(20, n)):
            for scale in (3.0, torch.finfo(dtype).max ** 0.7):
                A = well_conditioned.clone()
                A[:, list(copies)] = A[:, :1]
                with taking("lapack", "lstsq"):
                    X, _, rank, _ = linalg.lstsq(A * scale, B)
                self.assertEqual(rank, min(m, n - len(copies)))
                expected = linalg.pinv(wide(A), rtol=1e-5) @ wide(B)
                self.assertEqual(wide(X) * scale, expected, atol=1e4 * eps(A), rtol=0)

    @onlyCPU
    @parametrize("route", ROUTES)
    def test_gelsy_does_not_keep_the_last_matrixs_pivots(self, device, route):
        A = torch.stack([torch.eye(4), torch.arange(4.0).diag()]).repeat(5, 1, 1)
        with taking(route, "lstsq"):
            self.assertEqual(linalg.lstsq(A, torch.ones(10, 4, 1)).rank.tolist(), [4, 3] * 5)

    @onlyCPU
    @parametrize("route", ROUTES)
    def test_gels_reports_a_zero_column(self, device, route):
        A = torch.eye(4, 3).repeat(3, 1, 1)
        A[0], A[2, 1, 1] = 0, 0
        with taking(route, "lstsq"):
            self.assertEqual(
                linalg.lstsq(A[:2], A[:2] + 1, driver="gels").solution[0], torch.zeros(3, 3)
            )
            with self.assertRaisesRegex(linalg.LinAlgError, r"element 2\).*full rank.*code: 2"):
                linalg.lstsq(A, A, driver="gels")

    @onlyCPU
    @parametrize("route", ROUTES)
    @parametrize("driver", DRIVERS)
    @parametrize("bad", (math.nan, math.inf))
    def test_what_is_not_finite_gives_nan(self, device, route, driver, bad):
        A, B = torch.randn(3, 6, 3), torch.randn(3, 6, 2)
        A[0, 2, 1] = B[1, 5, 1] = bad
        with taking(route, "lstsq"):
            X, _, rank, values = linalg.lstsq(A, B, driver=driver)
        expected = torch.tensor([[True, True], [False, True], [False, False]])
        self.assertEqual(X.isnan(), expected[:, None].expand(3, 3, 2))
        self.assertEqual(rank.tolist(), [] if driver == "gels" else [0, 3, 3])
        self.assertTrue(values[:1].isnan().all() and values[1:].isfinite().all())

    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("driver", DRIVERS[1:3])
    def test_neighbours(self, device, dtype, driver):
        for m, n in ((7, 4), (4, 7)):
            A = matrices_of_any_rank(m, n, dtype, count=7)[0]
            B = torch.randn(len(A), m, 2, dtype=dtype)
            assert_neighbours_do_not_matter(
                "lstsq", lambda A, B: linalg.lstsq(A, B, driver=driver), A, B
            )

    @onlyCPU
    @parametrize("route", ROUTES)
    def test_outputs_without_a_result_are_emptied(self, device, route):
        A = torch.randn(5, 3, 3)
        out = (torch.empty(0), torch.ones(1), torch.ones(1, dtype=torch.int64), torch.ones(1))
        with taking(route, "lstsq"), self.assertWarnsRegex(UserWarning, "was resized"):
            linalg.lstsq(A, A, driver="gels", out=out)
        self.assertEqual([x.shape for x in out[1:]], [(0,)] * 3)

    @onlyCPU
    @parametrize("route", ROUTES)
    def test_layouts(self, device, route):
        def call(case):
            B = case.randn(case.m, case.k)
            arguments = (case.dominant(case.m, case.n), B[..., 0] if case.k and case.flag() else B)
            # Stock is no reference for gelsy, which reads uninitialized pivots, nor for the SVD
            # without right-hand sides, which fails.
            driver = case.choice("gels", "gelsd", "gelss") if case.k else "gels"
            return arguments, {"driver": driver}

        check_layouts(self, route, "lstsq", linalg.lstsq, call)


instantiate_device_type_tests(TestLstsq, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
