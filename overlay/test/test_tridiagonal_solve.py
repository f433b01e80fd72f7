# Owner(s): ["module: linear algebra"]
"""solve_tridiagonal pivots, is backward stable, and takes any length."""

import itertools

import torch
from torch import linalg
from torch.testing._internal.common_device_type import dtypes, instantiate_device_type_tests
from torch.testing._internal.common_utils import parametrize, run_tests

import batched_linalg_utils as utils
from batched_linalg_devices import MovingTestCase
from batched_linalg_utils import DTYPES, ROUTES, assert_accurate, taking


def solve(*system):
    return torch.ops.batched_linalg.solve_tridiagonal(*system)


def dense(lower, diagonal, upper):
    return lower.diag_embed(-1) + diagonal.diag_embed() + upper.diag_embed(1)


class TestTridiagonalSolve(MovingTestCase):
    moved = ("solve_tridiagonal",)

    @dtypes(*DTYPES)
    @parametrize("route", ROUTES)
    def test_systems_that_need_pivoting(self, dtype, route):
        limits = torch.finfo(dtype)
        scales = (1, 3 * limits.tiny / limits.eps, 0.3 * limits.max**0.75)
        for n, k, scale in itertools.product((2, 4, 6, 70), (1, 18), scales):
            lower, upper = torch.randn(2, 20, n - 1, dtype=dtype).sgn() * scale
            diagonal = torch.randn(20, n, dtype=dtype) * scale
            diagonal[:5], diagonal[5:10] = 0, diagonal[5:10] * limits.eps
            diagonal[10], lower[10], upper[10] = 2 * scale, -scale, -scale
            B = torch.randn(20, n, k, dtype=dtype) * scale
            with taking(route, "solve_tridiagonal"):
                X = solve(lower, diagonal, upper, B)
            assert_accurate(utils.solve_ratio(dense(lower, diagonal, upper), X, B, scale))

    @dtypes(*DTYPES)
    @parametrize("route", ROUTES)
    def test_a_singular_matrix(self, dtype, route):
        for middle in ([1, 2, 2, 2, 1], [0, 0, 0, 0, 0]):
            diagonal = torch.full((20, 5), 0.9, dtype=dtype)
            side = torch.full((4,), -0.3, dtype=dtype)
            diagonal[18] = torch.tensor(middle) * -side[0]
            system = side, diagonal, side, torch.ones(5, 1, dtype=dtype)
            with taking(route, "solve_tridiagonal"):
                message = r"\(Batch element 18\): The matrix is singular"
                self.assertRaisesRegex(linalg.LinAlgError, message, solve, *system)

    def test_one_equation_and_a_million(self):
        for n in (1, 10**6):
            lower, upper = torch.rand(2, n - 1, dtype=torch.float64)
            diagonal, x = torch.rand(2, n, dtype=torch.float64) + 2
            b = diagonal * x
            b[1:] += lower * x[:-1]
            b[:-1] += upper * x[1:]
            self.assertEqual(solve(lower, diagonal, upper, b[:, None])[:, 0], x)

    def test_neighbours_do_not_matter(self):
        lower, upper = torch.randn(2, 70, 5)
        utils.assert_neighbours_do_not_matter(
            "solve_tridiagonal",
            lambda B, *matrix: solve(*matrix, B),
            *(torch.randn(70, 6, 2), lower, torch.randn(70, 6), upper),
        )


instantiate_device_type_tests(TestTridiagonalSolve, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
