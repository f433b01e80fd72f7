# Owner(s): ["module: linear algebra"]
"""Small systems with many right-hand sides."""

import itertools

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
    assert_accurate,
    bits,
    routes_of,
    solve_ratio,
    taking,
    threads,
)


def solve_triangular(case):
    left = case.flag()
    sides = (case.n, 3 * case.k) if left else (3 * case.k, case.n)
    keywords = {"upper": case.flag(), "left": left, "unitriangular": case.flag()}
    return (case.dominant(case.n), case.randn(*sides, broadcast=True)), keywords


def cholesky_solve(case):
    factor = case.dominant(case.n)
    factor.diagonal(0, -2, -1).fill_(2)
    return (case.randn(case.n, 3 * case.k), factor), {"upper": case.flag()}


def lu_solve(case):
    left = case.flag()
    sides = (case.n, 3 * case.k) if left else (3 * case.k, case.n)
    factors = linalg.lu_factor(case.dominant(case.n)[..., torch.randperm(case.n), :])
    return (*factors, case.randn(*sides)), {"left": left, "adjoint": case.flag()}


SOLVERS = {
    "solve_triangular": (linalg.solve_triangular, solve_triangular),
    "cholesky_solve": (torch.cholesky_solve, cholesky_solve),
    "lu_solve": (linalg.lu_solve, lu_solve),
}


class TestTiledSolves(TestCase):
    @onlyCPU
    @parametrize("op", SOLVERS)
    def test_layouts(self, device, op):
        check_layouts(self, "tiled", op, *SOLVERS[op])

    @onlyCPU
    @dtypes(*DTYPES)
    def test_thousands_of_columns(self, device, dtype):
        for n, columns in ((1, 999), (3, 5001), (8, 1000), (32, 600)):
            A, B = torch.randn(2, n, n, dtype=dtype), torch.randn(2, n, columns, dtype=dtype)
            A = A @ A.mH + torch.eye(n)
            L, factors = linalg.cholesky(A), linalg.lu_factor(A)
            for matrix, function, arguments in (
                (L, lambda L, B: linalg.solve_triangular(L, B, upper=False), (L, B)),
                (A, torch.cholesky_solve, (B, L)),
                (A, linalg.lu_solve, (*factors, B)),
            ):
                with threads(2):
                    X, routes = routes_of(function, *arguments)
                self.assertEqual(routes, ["tiled"])
                assert_accurate(solve_ratio(matrix, X, B))
                with threads(1):
                    self.assertTrue(bits(function(*arguments)).equal(bits(X)))

    @onlyCPU
    @dtypes(*DTYPES[:2])
    def test_a_few_columns_of_a_large_triangle(self, device, dtype):
        for n, columns, upper in itertools.product((35, 64, 121), (1, 2, 3, 4), (False, True)):
            A = torch.randn(2, n, n, dtype=dtype).tril() / n + torch.eye(n)
            A, B = A.mT if upper else A, torch.randn(2, n, columns, dtype=dtype)
            for matrix in (A.contiguous(), A.mT.contiguous().mT):
                with taking("tiled", "solve_triangular"):
                    X = linalg.solve_triangular(matrix, B, upper=upper)
                assert_accurate(solve_ratio(A, X, B), (n, columns))

    @onlyCPU
    def test_columns_of_every_short_length_keep_their_places(self, device):
        for dtype, n in itertools.product(DTYPES, range(1, 14)):
            B = torch.randn(2, 53, n, dtype=dtype).mT
            A = (2.0 ** torch.arange(n)).diag().to(dtype).repeat(2, 1, 1)
            for sides in (B, B.contiguous()):
                with taking("tiled", "solve_triangular"):
                    X = linalg.solve_triangular(A, sides, upper=False)
                self.assertEqual(A @ X, B, atol=0, rtol=0)

    @onlyCPU
    def test_pivots_out_of_range_raise(self, device):
        LU, pivots = linalg.lu_factor(torch.randn(2, 3, 3))
        for wrong in (0, 4):
            pivots[1, 2] = wrong
            with taking("tiled", "lu_solve"), self.assertRaisesRegex(RuntimeError, "Pivots given"):
                linalg.lu_solve(LU, pivots, torch.randn(2, 3, 100))


instantiate_device_type_tests(TestTiledSolves, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
