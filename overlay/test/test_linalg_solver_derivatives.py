# Owner(s): ["module: linear algebra"]
"""The solvers' derivatives are right in both modes, in any order, and under vmap."""

from functools import partial

import torch
from torch import linalg
from torch.autograd import forward_ad
from torch.func import jvp, vmap
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)

from linalg_derivative_utils import DOUBLES, FormulaTestCase, well_conditioned


def lu_solve(LU, B, **options):
    pivots = torch.tensor([3, 2, 3], dtype=torch.int32)[: LU.size(-1)].expand(LU.shape[:-1])
    return linalg.lu_solve(LU, pivots, B, **options)


def lstsq(A, B):
    return linalg.lstsq(A[(None,) * (B.dim() - A.dim())], B, driver="gelsd").solution


# Each takes a square A and a square B.
SOLVERS = {
    "solve": linalg.solve,
    "solve_right": partial(linalg.solve, left=False),
    "lu_solve": lu_solve,
    "lu_solve_right": partial(lu_solve, left=False),
    "lu_solve_adjoint": partial(lu_solve, adjoint=True),
    "lu_solve_right_adjoint": partial(lu_solve, left=False, adjoint=True),
    "solve_triangular": partial(linalg.solve_triangular, upper=False),
    "solve_triangular_right": partial(linalg.solve_triangular, upper=True, left=False),
    "triangular_solve": lambda A, B: tuple(torch.triangular_solve(B, A)),
    "triangular_solve_transposed": lambda A, B: torch.triangular_solve(B, A, False, True, True)[0],
    "cholesky_solve": lambda A, B: torch.cholesky_solve(B, as_factor(A)),
    "lstsq": lstsq,
}


def as_factor(A):
    """Lower triangular with a real diagonal, which is all that LAPACK reads."""
    return A.tril(-1) + A.diagonal(0, -2, -1).real.diag_embed()


FUNCTIONS = {
    "slogdet": lambda A: tuple(linalg.slogdet(A))[not A.is_complex() :],
    "cholesky_inverse": lambda A: torch.cholesky_inverse(as_factor(A)),
    "cholesky_inverse_upper": lambda A: torch.cholesky_inverse(as_factor(A).mT, upper=True),
}


@instantiate_parametrized_tests
class TestSolverDerivatives(FormulaTestCase):
    @parametrize("dtype", DOUBLES)
    @parametrize("name", SOLVERS)
    def test_solver(self, name, dtype):
        for batch_A, batch_B, n in (((), (), 3), ((2, 1), (2, 2), 3), ((), (2,), 0), ((), (0,), 3)):
            A = well_conditioned(*batch_A, n, n, dtype=dtype)
            B = torch.randn(*batch_B, n, n, dtype=dtype)
            self.check_gradients(SOLVERS[name], A, B)
            if batch_A:
                self.check_all_orders(SOLVERS[name], A, B)

    @parametrize("dtype", DOUBLES)
    @parametrize("name", FUNCTIONS)
    def test_function_of_one_matrix(self, name, dtype):
        for shape in ((3, 3), (2, 3, 3), (0, 0), (0, 3, 3)):
            self.check_gradients(FUNCTIONS[name], well_conditioned(*shape, dtype=dtype))
        self.check_all_orders(FUNCTIONS[name], well_conditioned(3, 3, dtype=dtype))

    @parametrize("dtype", DOUBLES)
    def test_vectors(self, dtype):
        for batch in ((), (3,)):
            A, b = well_conditioned(*batch, 3, 3, dtype=dtype), torch.randn(*batch, 3, dtype=dtype)
            self.check_gradients(lstsq, A, b)
            self.check_gradients(linalg.solve, A, b)
            self.check_all_orders(linalg.solve, A, b)

    def test_tangent_of_a_gradient_taken_without_a_graph(self):
        A, step = well_conditioned(3, 3), well_conditioned(3, 3)
        for function in (lambda A: linalg.solve(A, step).sum(), lambda A: linalg.slogdet(A)[1]):
            _, expected = jvp(torch.func.grad(function), (A,), (step,))
            with forward_ad.dual_level():
                dual = forward_ad.make_dual(A.clone().requires_grad_(), step)
                (gradient,) = torch.autograd.grad(function(dual), dual)
                self.assertEqual(forward_ad.unpack_dual(gradient).tangent, expected)

    def test_vmap_over_a_batch_with_gaps(self):
        """Each matrix is contiguous and the batch is not, so the kernel factors A and not A^T."""
        A, step = well_conditioned(6, 3, 3)[::2], well_conditioned(3, 3)
        tangents = vmap(lambda A: jvp(lambda A: linalg.slogdet(A)[1], (A,), (step,))[1])(A)
        self.assertEqual(tangents, (linalg.inv(A).mT * step).sum((-2, -1)))


if __name__ == "__main__":
    run_tests()
