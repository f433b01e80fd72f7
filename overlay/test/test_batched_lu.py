# Owner(s): ["module: linear algebra"]
"""The LU family's batched routes have LAPACK's accuracy and conventions."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import linalg
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
)
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests

from batched_linalg_utils import (
    DTYPES,
    ROUTES,
    assert_accurate,
    bits,
    eps,
    full_rank_matrices,
    inverse_ratio,
    lu_ratio,
    norm,
    policy,
    solve_ratio,
    taking,
    threads,
    wide,
)

# Every size that has code of its own, and each edge of the tiles beyond.
SIZES = (*range(1, 21), 31, 32, 33, 64)
SHAPES = ((1, 5), (5, 1), (2, 7), (7, 2), (8, 9), (9, 8), (16, 35), (35, 16), (19, 22), (22, 19))
OPS = ("lu_factor", "lu", "lu_solve", "solve", "inv", "det", "slogdet")


def every_result(A, B):
    LU, pivots, info = linalg.lu_factor_ex(A)
    return [
        *(LU, pivots, info),
        *linalg.lu(A),
        linalg.lu_solve(LU, pivots, B),
        *linalg.solve_ex(A, B),
        *linalg.inv_ex(A),
        linalg.det(A),
        *linalg.slogdet(A),
    ]


class TestAccuracy(TestCase):
    @onlyCPU
    @dtypes(*DTYPES)
    def test_factor(self, device, dtype):
        for m, n in (*zip(SIZES, SIZES, strict=True), *SHAPES):
            A, scale = full_rank_matrices(m, n, dtype)
            with taking("lanes", "lu_factor", "lu"):
                LU, pivots, _ = linalg.lu_factor_ex(A)
                PLU = linalg.lu(A)
            assert_accurate(lu_ratio(A, *PLU, scale), (m, n))
            self.assertEqual(tuple(PLU), torch.lu_unpack(LU, pivots), atol=0, rtol=0)
            self.assertLessEqual(PLU.L.abs().max(), 1.4143 if dtype.is_complex else 1)

    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("route", ROUTES)
    def test_solve(self, device, dtype, route):
        for n, k in zip(SIZES, itertools.cycle((1, 2, 3, 4, 7, 16, 17, 37))):
            A, scale = full_rank_matrices(n, n, dtype, count=2)
            B = (torch.randn(len(A), n, k, dtype=dtype) * scale).to(dtype)
            with taking(route, "lu_solve", *(["solve"] if route == "lanes" else [])):
                LU, pivots, info = linalg.lu_factor_ex(A)
                solved = [(A, linalg.solve_ex(A, B).result)]
                solved += [(A.mH, linalg.solve_ex(A, B.mH, left=False).result.mH)]
                for adjoint in (False, True):
                    X = linalg.lu_solve(LU, pivots, B, adjoint=adjoint)
                    Y = linalg.lu_solve(LU, pivots, B.mH, adjoint=not adjoint, left=False)
                    solved += [(A.mH if adjoint else A, X), (A.mH if adjoint else A, Y.mH)]
            self.assertEqual(info.count_nonzero(), 0)
            for form, (matrix, X) in enumerate(solved):
                assert_accurate(solve_ratio(matrix, X, B, scale), (n, k, form))

    @onlyCPU
    @dtypes(*DTYPES)
    def test_inverse(self, device, dtype):
        for n in SIZES:
            A, scale = full_rank_matrices(n, n, dtype)
            with taking("lanes", "inv"):
                X = linalg.inv(A)
            assert_accurate(inverse_ratio(A, X, scale), n)

    @onlyCPU
    @dtypes(*DTYPES)
    def test_determinant(self, device, dtype):
        for n in SIZES:
            A, scale = full_rank_matrices(n, n, dtype)
            with taking("lanes", "det", "slogdet"):
                det, (sign, logabsdet) = linalg.det(A), linalg.slogdet(A)
            unscaled = wide(A) / scale
            with policy("lapack"):
                true_sign, true_log = linalg.slogdet(unscaled)
                condition = norm(unscaled) * norm(linalg.inv(unscaled))
            true_log += n * scale.flatten().log()
            allowed = (n * condition + true_log.abs()) * eps(A)
            assert_accurate((logabsdet - true_log).abs() / allowed, n)
            assert_accurate((sign - true_sign).abs() / allowed, n)
            in_range = true_log.abs() < math.log(torch.finfo(dtype).max) / 2
            error = (det / (true_sign * true_log.exp()) - 1).abs() / allowed
            assert_accurate(error[in_range], n)

    @onlyCPU
    @dtypes(*DTYPES)
    def test_logarithm_over_the_whole_range(self, device, dtype):
        info = torch.finfo(dtype)
        exponents = torch.linspace(
            math.log2(info.tiny * info.eps), math.log2(info.max) - 0.01, 5001, dtype=torch.float64
        )
        near_one = 1 + torch.linspace(-0.4, 0.5, 1001, dtype=torch.float64)
        x = torch.cat([exponents.exp2(), near_one]).to(dtype)
        with taking("lanes", "slogdet"):
            logabsdet = linalg.slogdet(x[:, None, None]).logabsdet
        true_log = wide(x.real).log()
        self.assertEqual(wide(logabsdet), true_log, atol=0, rtol=3 * info.eps)

    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("route", ("lanes", "blocked"))
    def test_without_pivoting(self, device, dtype, route):
        large = ((65, 65), (130, 130), (200, 70), (70, 200), (300, 3), (3, 300))
        for m, n in ((1, 1), (3, 3), (17, 17), *SHAPES, *(large if route == "blocked" else ())):
            A = torch.randn(2, 3, m, n, dtype=dtype) + 2 * max(m, n) * torch.eye(m, n)
            with taking(route, "lu_factor"):
                LU, pivots = linalg.lu_factor(A, pivot=False)
                P, L, U = linalg.lu(A, pivot=False)
            self.assertEqual(P.numel(), 0)
            self.assertEqual(pivots, torch.arange(1, min(m, n) + 1).int().expand_as(pivots))
            self.assertEqual((L, U), torch.lu_unpack(LU, pivots)[1:], atol=0, rtol=0)
            assert_accurate(lu_ratio(A, P, L, U), (m, n))


class TestConventions(TestCase):
    @onlyCPU
    @dtypes(*DTYPES)
    def test_pivots_are_lapacks(self, device, dtype):
        for m, n in (*zip(SIZES, SIZES, strict=True), *SHAPES):
            A = torch.randn(19, m, n, dtype=dtype)
            with taking("lanes", "lu_factor"):
                pivots = linalg.lu_factor(A).pivots
            with taking("lapack", "lu_factor"):
                self.assertEqual(pivots, linalg.lu_factor(A).pivots)

    @onlyCPU
    @parametrize("n", (4, 20))
    def test_pivot_is_the_first_largest_by_sum_of_parts(self, device, n):
        for column, row in (([1, -3, 3, -3], 2), ([5, 3 + 3j, 6, 0], 2), ([0, 0, 0, 0], 1)):
            A = torch.eye(n, dtype=torch.tensor(column).add(0.0).dtype)
            A[:4, 0] = torch.tensor(column)
            with taking("lanes", "lu_factor"):
                self.assertEqual(linalg.lu_factor_ex(A).pivots[0], row)

    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("route", ROUTES)
    def test_zero_columns(self, device, dtype, route):
        for n in (1, 2, 5, 16, 21):
            # Matrix j has column j zero, and matrix n + j all columns from j.
            A = torch.randn(2 * n, n, n, dtype=dtype)
            for j in range(n):
                A[j, :, j] = A[n + j, :, j:] = 0
            expected = torch.arange(1, n + 1).int().repeat(2)
            with taking(route, "lu_factor"):
                LU, pivots, info = linalg.lu_factor_ex(A)
                self.assertEqual(info, expected)
                self.assertTrue((linalg.inv_ex(A).info > 0).all())
                self.assertTrue((linalg.solve_ex(A, A).info > 0).all())
                self.assertEqual(linalg.det(A), torch.zeros(2 * n, dtype=dtype))
                sign, logabsdet = linalg.slogdet(A)
            self.assertTrue((sign == 0).all() and (logabsdet == -math.inf).all())
            self.assertTrue(((pivots > torch.arange(n)) & (pivots <= n)).all())
            assert_accurate(lu_ratio(A, *torch.lu_unpack(LU, pivots)), n)

    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("n", (3, 20))
    def test_info_of_inv_and_solve_is_stocks(self, device, dtype, n):
        A = torch.randn(2 * n, n, n, dtype=dtype)
        for j in range(n):
            A[j, :, j] = A[n + j, j, :] = 0
        for matrices in (A, A.mT):
            with taking("lanes", "inv", "solve"):
                infos = linalg.inv_ex(matrices).info, linalg.solve_ex(matrices, A).info
            with policy("stock"):
                expected = linalg.inv_ex(matrices).info, linalg.solve_ex(matrices, A).info
            self.assertEqual(infos, expected)

    @onlyCPU
    @dtypes(*DTYPES[:2])
    @parametrize("n", (3, 20))
    def test_a_multiple_of_a_row_is_reported(self, device, dtype, n):
        A = torch.randint(-9, 10, (300, n, n)).to(dtype)
        A[:, 2] = 3 * A[:, 0]
        with policy("stock"):
            expected = linalg.lu_factor_ex(A).info.count_nonzero()
        with taking("lanes", "lu_factor"):
            self.assertGreaterEqual(linalg.lu_factor_ex(A).info.count_nonzero(), 0.9 * expected)

    @onlyCPU
    @parametrize("left", (True, False))
    def test_solve_reports_a_multiple_of_an_equation(self, device, left):
        A = torch.randint(-9, 10, (1000, 3, 3)).float()
        A[:, 2] = 3 * A[:, 0]
        A = A if left else A.mT.contiguous()
        with taking("lanes", "solve"):
            X, info = linalg.solve_ex(A, torch.ones(1000, 3, 3), left=left)
        self.assertGreater(info.count_nonzero(), 900)
        self.assertFalse(X[info > 0].isfinite().flatten(1).all(1).any())

    @onlyCPU
    def test_textbook_singular_matrices(self, device):
        one_to_nine = torch.arange(1.0, 10.0).view(3, 3).repeat(40, 1, 1)
        equal_rows = torch.tensor([[5, 3], [5, 3]], dtype=torch.float64)
        tripled_row = torch.tensor([[1, 2, 3], [2, 5, 6], [3, 6, 9]], dtype=torch.float64)
        with taking("lanes", "inv", "det", "slogdet"):
            self.assertTrue(linalg.inv_ex(one_to_nine).info.all())
            self.assertEqual(linalg.det(equal_rows), 0, atol=0, rtol=0)
            self.assertEqual(torch.logdet(tripled_row), -math.inf)

    @onlyCPU
    @dtypes(*DTYPES)
    def test_equal_rows_give_an_exact_zero(self, device, dtype):
        A = torch.randn(500, 5, 5, dtype=dtype)
        A[:, 3] = A[:, 1]
        with taking("lanes", "lu_factor"):
            self.assertTrue((linalg.lu_factor_ex(A).info == 5).all())

    @onlyCPU
    @dtypes(*DTYPES)
    def test_subnormal_pivots(self, device, dtype):
        unit = torch.finfo(dtype).tiny / 64
        A = torch.tensor([[2, 1], [4, 8]], dtype=dtype) * unit
        with taking("lanes", "lu_factor"):
            LU = linalg.lu_factor(A).LU
        expected = torch.tensor([[4 * unit, 8 * unit], [0.5, -3 * unit]], dtype=dtype)
        self.assertEqual(LU, expected, atol=0, rtol=0)

    @onlyCPU
    @parametrize("route", ("lanes", "blocked"))
    def test_zero_pivot_without_pivoting(self, device, route):
        no_factorization = torch.eye(20)
        no_factorization[10:12, 10:12] = torch.tensor([[0, 1], [1, 0]])
        A = torch.stack([no_factorization, torch.ones(20, 20), torch.eye(20)])
        with taking(route, "lu_factor"):
            LU, _, info = linalg.lu_factor_ex(A, pivot=False)
            self.assertEqual(info.tolist(), [11, 2, 0])
            self.assertEqual(LU.isfinite().flatten(1).all(1).tolist(), [False, True, True])
            with self.assertRaisesRegex(RuntimeError, r"U\[11,11\] is zero"):
                linalg.lu_factor(A, pivot=False)

    @onlyCPU
    @parametrize("route", ROUTES)
    def test_errors_are_stocks(self, device, route):
        A = torch.eye(3).repeat(40, 1, 1)
        LU, pivots = linalg.lu_factor(A)
        A[37, 1, 1] = 0
        last = torch.arange(40)[:, None] == 39
        calls = [
            lambda: linalg.inv(A),
            lambda: linalg.inv(A[37]),
            lambda: linalg.inv_ex(A, check_errors=True),
            lambda: linalg.solve(A, A),
            lambda: linalg.solve_ex(A, A, check_errors=True),
            lambda: linalg.lu_factor(A),
            lambda: linalg.lu_factor_ex(A, check_errors=True),
            lambda: linalg.lu_solve(LU, pivots.masked_fill(last, 0), A),
            lambda: linalg.lu_solve(LU, pivots.masked_fill(last, 4), A),
            lambda: linalg.lu_solve(LU, pivots.masked_fill(last, -(2**31)), A),
            lambda: linalg.inv(A.chalf()),
            lambda: linalg.lu_factor(A.int()),
            lambda: linalg.det(A[:, :2]),
        ]
        for call in calls:
            with policy("stock"), self.assertRaises(RuntimeError) as stock:
                call()
            with policy(route), self.assertRaises(type(stock.exception)) as ours:
                call()
            first_lines = (str(caught.exception).splitlines()[0] for caught in (stock, ours))
            self.assertEqual(*first_lines)

    @onlyCPU
    @parametrize("n", (5, 20))
    def test_lu_solve_takes_any_pivots_in_range(self, device, n):
        LU = torch.randn(33, n, n, dtype=torch.float64) / n + torch.eye(n)
        pivots = torch.randint(1, n + 1, (33, n)).int()
        B = torch.randn(33, n, 2, dtype=torch.float64)
        for adjoint in (False, True):
            with taking("lanes", "lu_solve"):
                X = linalg.lu_solve(LU, pivots, B, adjoint=adjoint)
            with policy("stock"):
                self.assertEqual(X, linalg.lu_solve(LU, pivots, B, adjoint=adjoint))

    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("n", (5, 20))
    def test_determinants_keep_no_factors_unless_a_derivative_needs_them(self, device, dtype, n):
        A = torch.randn(500, n, n, dtype=dtype)
        for function, op in ((linalg.det, "det"), (linalg.slogdet, "slogdet")):
            results, largest = [], []
            for matrices in (A, A.clone().requires_grad_()):
                with (
                    taking("lanes", op),
                    torch.autograd.profiler.profile(profile_memory=True) as run,
                ):
                    results.append(function(matrices))
                largest.append(max(event.nbytes() for event in run.kineto_results.events()))
            self.assertEqual(*results, atol=0, rtol=0)
            self.assertLess(largest[0], A.nbytes / 10)
            self.assertEqual(largest[1], A.nbytes)

    @onlyCPU
    @dtypes(*DTYPES)
    def test_hidden_factors_are_those_that_the_derivatives_expect(self, device, dtype):
        A = torch.randn(5, 4, 4, dtype=dtype) + 3 * torch.eye(4).flip(0)
        aten = torch.ops.aten
        ops = (lambda A: aten._linalg_solve_ex(A, A), aten._linalg_det, aten._linalg_slogdet)
        for op, matrices in itertools.product(ops, (A, A.mT, A[::2])):
            with policy("stock"):
                expected = op(matrices)
            with policy("lanes"):
                self.assertEqual(op(matrices), expected, atol=1e-3, rtol=1e-3)


class TestNeighbours(TestCase):
    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("n", (1, 2, 3, 4, 7, 16, 19))
    def test_a_result_depends_on_its_own_matrix_alone(self, device, dtype, n):
        count = 16 * (2000 // (n * n + 8) + 2) + 3  # enough for two threads, and a partial group
        A, B = torch.randn(count, n, n, dtype=dtype), torch.randn(count, n, 2, dtype=dtype)
        with threads(1), taking("lanes", *OPS):
            expected = every_result(A, B)

        order = torch.randperm(count)
        spoiled = torch.arange(count) % 3 == 1
        shuffled = A[order]
        poisons = torch.tensor([0, math.nan, math.inf, 1e-42], dtype=dtype)
        shuffled[spoiled] *= poisons[torch.arange(count) % 4][spoiled, None, None]
        with threads(3), taking("lanes", *OPS):
            results = every_result(shuffled, B[order])
        for result, alone in zip(results, expected, strict=True):
            self.assertTrue(torch.equal(bits(result[~spoiled]), bits(alone[order][~spoiled])))

    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("n", (1, 3, 18))
    def test_a_nan_shows_wherever_it_is(self, device, dtype, n):
        for base in (torch.randn(n, n, dtype=dtype), torch.eye(n, dtype=dtype)):
            A = base.repeat(n * n, 1, 1)
            A.view(n * n, n * n).diagonal().fill_(math.nan)
            with taking("lanes", *OPS):
                LU, pivots, _ = linalg.lu_factor_ex(A)
                B = torch.ones(n * n, n, 1, dtype=dtype)
                results = [LU, torch.cat(linalg.lu(A)[1:], -1), linalg.lu_solve(LU, pivots, B)]
                results += [linalg.solve_ex(A, B).result, linalg.inv_ex(A).inverse]
                results += [linalg.det(A), linalg.slogdet(A).logabsdet]
            for result in results:
                self.assertTrue(result.isnan().reshape(n * n, -1).any(1).all())
            self.assertTrue(((pivots >= 1) & (pivots <= n)).all())


class TestRouting(TestCase):
    @onlyCPU
    def test_large_batches_of_small_matrices_take_lanes(self, device):
        for dtype in DTYPES:
            with policy("auto"):
                torch.ops.batched_linalg.start_trace()
                every_result(*torch.randn(2, 1000, 3, 3, dtype=dtype))
                trace = torch.ops.batched_linalg.stop_trace()
            self.assertEqual(trace[0::3], list(OPS))
            self.assertEqual(set(trace[1::3]), {"lanes"})

    @onlyCPU
    def test_lu_and_lu_factor_agree_exactly(self, device):
        for count, n, pivot in itertools.product((1, 2, 4, 9), (3, 5, 30), (True, False)):
            A = torch.randn(count, n, n)
            with policy("auto"):
                unpacked = torch.lu_unpack(*linalg.lu_factor(A, pivot=pivot), unpack_pivots=pivot)
                self.assertEqual(tuple(linalg.lu(A, pivot=pivot)), unpacked, atol=0, rtol=0)

    @onlyCPU
    def test_lapack_starts_no_threads_inside_ours(self, device):
        # With MKL, after set_num_threads, that corrupted pivots or hung.
        for count in (2, 5):
            A = torch.randn(count, 200, 200, dtype=torch.float64)
            # A new thread has new workers, which set MKL up on their first use.
            with (
                threads(2),
                taking("lapack", "lu_factor", "lu_solve"),
                ThreadPoolExecutor() as pool,
            ):
                X = pool.submit(linalg.inv, A).result()
            assert_accurate(inverse_ratio(A, X), count)


instantiate_device_type_tests(TestAccuracy, globals(), only_for=("cpu", "cuda"))
instantiate_device_type_tests(TestConventions, globals(), only_for=("cpu", "cuda"))
instantiate_device_type_tests(TestNeighbours, globals(), only_for=("cpu", "cuda"))
instantiate_device_type_tests(TestRouting, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
