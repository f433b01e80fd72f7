# Owner(s): ["module: linear algebra"]
"""The derivatives of det are those of the polynomial that it is, at every rank."""

import itertools
import math

import torch
from torch import linalg
from torch.func import grad, hessian, jacfwd, jacrev, vmap
from torch.profiler import profile
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)

from linalg_derivative_utils import DOUBLES, FormulaTestCase, well_conditioned


def leibniz(A):
    def term(order):
        swaps = sum(a > b for a, b in itertools.combinations(order, 2))
        return (-1) ** swaps * math.prod(A[..., i, j] for i, j in enumerate(order))

    return sum(map(term, itertools.permutations(range(A.size(-1)))))


def of_every_rank(n, dtype):
    """Products of each rank, and matrices whose zero pivots and singular values are exact."""
    products = [
        torch.randn(n, rank, dtype=dtype) @ torch.randn(rank, n, dtype=dtype)
        for rank in range(n + 1)
    ]
    projections = torch.ones(n, n, dtype=dtype).tril().diag_embed()
    shift = torch.ones(n - 1, dtype=dtype).diag(1)
    return torch.stack([*products, *projections, shift, torch.ones_like(shift)])


def gradient(function, A, **options):
    A = A.detach().requires_grad_()
    result = function(A)
    return torch.autograd.grad(result, A, torch.ones_like(result), **options)[0]


@instantiate_parametrized_tests
class TestDetDerivatives(FormulaTestCase):
    @parametrize("dtype", (torch.float32, *DOUBLES))
    @parametrize("n", (1, 2, 3, 5))
    def test_gradient_is_the_cofactors(self, n, dtype):
        batch = of_every_rank(n, dtype)
        expected = gradient(leibniz, batch)
        tolerance = {"atol": 100 * torch.finfo(dtype).eps * expected.abs().max().item(), "rtol": 0}
        for create_graph in (False, True):
            for A, cofactors in (
                (batch, expected),
                (batch.mT, expected.mT),
                *zip(batch, expected, strict=True),
            ):
                actual = gradient(linalg.det, A, create_graph=create_graph)
                self.assertEqual(actual, cofactors, **tolerance)

    def test_a_graph_costs_an_ill_conditioned_gradient_no_digits(self):
        U, V = linalg.qr(torch.randn(2, 50, 4, 4, dtype=torch.float64)).Q
        A = U * torch.tensor([1, 1, 1, 1e-7]) @ V
        actual = gradient(linalg.det, A, create_graph=True)
        self.assertEqual(actual, gradient(leibniz, A), atol=1e-14, rtol=0)

    @parametrize("dtype", DOUBLES)
    def test_gradcheck(self, dtype):
        for n in (1, 2, 4):
            self.check_gradients(linalg.det, of_every_rank(n, dtype))
        for shape in ((3, 3), (0, 0), (2, 0, 0), (0, 3, 3)):
            self.check_gradients(linalg.det, well_conditioned(*shape, dtype=dtype))

    @parametrize("dtype", DOUBLES)
    def test_all_orders(self, dtype):
        for A in (torch.eye(3, dtype=dtype), of_every_rank(3, dtype)):
            self.check_all_orders(linalg.det, A)

    def test_second_and_third_derivatives(self):
        A = of_every_rank(3, torch.float64)
        for derivative in (hessian, lambda f: jacfwd(jacrev(jacfwd(f)))):
            self.assertEqual(vmap(derivative(linalg.det))(A), vmap(derivative(leibniz))(A))

    def test_hessian_near_a_singular_matrix(self):
        U, V = linalg.qr(torch.randn(2, 3, 3, dtype=torch.float64)).Q
        for small in (1e-4, 1e-7, 1e-10, 1e-13):
            A = U * U.new_tensor([1, 1, small]) @ V
            self.assertEqual(hessian(linalg.det)(A), hessian(leibniz)(A), atol=1e-7, rtol=0)

    def test_many_zero_pivots(self):
        expected = torch.zeros(21, 21)
        expected[-1, 0] = 1
        for create_graph in (False, True):
            A = torch.ones(20).diag(1)
            self.assertEqual(gradient(linalg.det, A, create_graph=create_graph), expected)

    def test_rows_of_very_different_sizes(self):
        A = well_conditioned(3, 3).float() * torch.tensor([[1e10], [1], [1e-10]])
        self.assertEqual(grad(linalg.det)(A), grad(leibniz)(A), atol=0, rtol=1e-4)

    def test_nan_stays_in_its_matrix(self):
        A = of_every_rank(3, torch.float64)
        A[0, 0, 0] = math.nan
        for create_graph in (False, True):
            actual = gradient(linalg.det, A, create_graph=create_graph)
            self.assertTrue(actual[0].isnan().any())
            self.assertEqual(actual[1:], gradient(leibniz, A[1:]))

    def test_only_higher_derivatives_of_singular_matrices_take_an_svd(self):
        def svd_shapes(work):
            with profile(record_shapes=True) as run:
                work()
            return [e.input_shapes[0] for e in run.events() if e.name == "aten::_linalg_svd"]

        regular = well_conditioned(4, 3, 3) / 1e6
        mixed = torch.cat([regular, torch.ones(1, 3, 3)])
        self.assertEqual(svd_shapes(lambda: vmap(hessian(linalg.det))(regular)), [])
        self.assertEqual(svd_shapes(lambda: gradient(linalg.det, mixed)), [])
        shapes = svd_shapes(lambda: gradient(linalg.det, mixed, create_graph=True))
        self.assertEqual(shapes, [[1, 3, 3]])


if __name__ == "__main__":
    run_tests()
