# Owner(s): ["module: linear algebra"]
"""The fused gradients of the LU and Cholesky families."""

import itertools
from functools import partial

import torch
from torch import linalg
from torch.autograd import gradcheck
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
)
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests

from batched_linalg_gradients import (
    check_at_each_size,
    check_derivatives,
    check_memory,
    regular,
)
from batched_linalg_utils import (
    DOUBLES,
    DTYPES,
    policy,
    taking,
)

BOTH = (False, True)


def squares(batch, n, dtype):
    A = regular(*batch, n, n, dtype=dtype)
    return A, A.mT


def solve(batch, n, dtype):
    for A in squares(batch, n, dtype):
        B = torch.randn(*batch, n, 6, dtype=dtype)
        yield linalg.solve, (A, B)
        yield linalg.solve, (A, B[..., 0])
        yield (lambda A, B: linalg.solve(A, B, left=False)), (A, B.mT)


def solve_triangular(batch, n, dtype):
    A = torch.randn(*batch, n, n, dtype=dtype) / n + 3 * torch.eye(n)
    B = torch.randn(*batch, n, 2, dtype=dtype)
    for upper, left, unit in itertools.product(BOTH, repeat=3):
        function = partial(linalg.solve_triangular, upper=upper, left=left, unitriangular=unit)
        yield function, (A.mH if unit else A, B if left else B.mT)


def cholesky(batch, n, dtype):
    for upper in BOTH:
        yield (
            (lambda A, upper=upper: linalg.cholesky(A @ A.mH, upper=upper)),
            squares(batch, n, dtype)[:1],
        )


def cholesky_solve(batch, n, dtype):
    L = (torch.randn(*batch, n, n, dtype=dtype) / n).tril(-1) + 2 * torch.eye(n)
    B = torch.randn(*batch, n, 2, dtype=dtype)
    yield (lambda B, L: torch.cholesky_solve(B, L.tril(-1) + 2 * torch.eye(n))), (B, L)
    yield (lambda B, U: torch.cholesky_solve(B, U.triu(1) + 2 * torch.eye(n), True)), (B, L.mH)


def lu_factor(batch, n, dtype):
    yield (lambda A: linalg.lu_factor(A)[0]), squares(batch, n, dtype)[:1]


def of_one_matrix(function):
    return lambda *sizes: ((function, (A,)) for A in squares(*sizes))


CALLS = {
    call.__name__: call for call in (solve, solve_triangular, cholesky, cholesky_solve, lu_factor)
}
CALLS |= {name: of_one_matrix(getattr(linalg, name)) for name in ("inv", "det", "slogdet")}


class TestSolverGradients(TestCase):
    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("op", CALLS)
    def test_kernel_matches_formula(self, device, dtype, op):
        check_at_each_size(self, f"{op}_backward", CALLS[op], dtype)

    @onlyCPU
    @dtypes(*DOUBLES)
    @parametrize("op", CALLS)
    def test_finite_differences(self, device, dtype, op):
        for function, inputs in CALLS[op]((2,), 3, dtype):
            check_derivatives(self, f"{op}_backward", function, inputs)

    @onlyCPU
    @parametrize("op", CALLS)
    def test_a_step_takes_no_more_memory_than_stocks(self, device, op):
        check_memory(self, f"{op}_backward", *next(CALLS[op]((2000,), 4, torch.float32)))

    @onlyCPU
    @dtypes(*DTYPES)
    def test_det_gives_the_cofactors_at_any_scale_and_rank(self, device, dtype):
        tiny = torch.finfo(dtype).tiny
        for a, b, c, d in (
            (1, 2, 3, 6),
            (0, 0, 0, 0),
            (tiny / 4, 0, 0, 64),
            (tiny, 0, 0, tiny),
            (1, 2, 3, 4),
        ):
            A = torch.tensor([[a, b], [c, d]], dtype=dtype).repeat(20, 1, 1).requires_grad_()
            expected = torch.tensor([[d, -c], [-b, a]], dtype=dtype).expand_as(A)
            (found,) = torch.autograd.grad(linalg.det(A).real.sum(), A)
            self.assertEqual(found, expected, atol=0, rtol=1e-6)

    @onlyCPU
    @dtypes(*DTYPES)
    def test_singular_matrices_take_lanes_and_change_no_neighbour(self, device, dtype):
        def gradient(A, by_formula=False):
            A = A.detach().requires_grad_()
            with policy("lapack") if by_formula else taking("lanes", "det_backward"):
                return torch.autograd.grad(linalg.det(A), A, weights)[0]

        weights = torch.randn(20, dtype=dtype)
        for n in (1, 3, 4, 9):
            A = regular(20, n, n, dtype=dtype)
            expected = gradient(A)
            A[0, 0], A[1, :, -1], A[2, :2], A[3] = 0, 0, 0, 0
            self.assertEqual(gradient(A)[4:], expected[4:], atol=0, rtol=0)
            for M in (A, A.mT):
                self.assertEqual(gradient(M) / 2**n, gradient(M, by_formula=True) / 2**n)

    @onlyCPU
    @dtypes(*DOUBLES)
    def test_lu_without_pivoting(self, device, dtype):
        A = (torch.randn(3, 4, 4, dtype=dtype) + 9 * torch.eye(4)).requires_grad_()
        with taking("lanes", "lu_factor_backward"):
            self.assertTrue(gradcheck(lambda A: linalg.lu_factor(A, pivot=False)[0], A))


instantiate_device_type_tests(TestSolverGradients, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
