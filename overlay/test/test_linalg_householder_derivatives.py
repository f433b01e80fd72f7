# Owner(s): ["module: linear algebra"]
"""The derivatives of householder_product hold for any tau, and do not loop."""

import torch
from torch import linalg
from torch.profiler import profile
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)

from linalg_derivative_utils import DOUBLES, FormulaTestCase


@instantiate_parametrized_tests
class TestHouseholderDerivatives(FormulaTestCase):
    @parametrize("dtype", DOUBLES)
    def test_shapes(self, dtype):
        for *batch, m, n, k in ((4, 4, 4), (2, 5, 3, 2), (3, 2, 0), (0, 0, 0), (0, 3, 2, 2)):
            A, tau = torch.randn(*batch, m, n, dtype=dtype), torch.randn(*batch, k, dtype=dtype)
            self.check_gradients(linalg.householder_product, A, tau)

    @parametrize("dtype", DOUBLES)
    def test_reflectors_that_are_the_identity_or_singular(self, dtype):
        A = torch.randn(4, 3, dtype=dtype)
        singular = 1 / (1 + A[2:, 1].abs().square().sum().item())
        tau = torch.tensor([0, singular, 0.5], dtype=dtype)
        self.check_gradients(linalg.householder_product, A, tau)
        self.check_all_orders(linalg.householder_product, A, tau)

    def test_single_precision_is_accurate(self):
        def gradients(dtype):
            inputs = [x.to(dtype).requires_grad_() for x in reflectors]
            Q = linalg.householder_product(*inputs)
            return torch.autograd.grad(Q, inputs, weights.to(dtype))

        reflectors, weights = torch.geqrf(torch.randn(128, 128)), torch.randn(128, 128)
        for double, single in zip(gradients(torch.float64), gradients(torch.float32), strict=True):
            self.assertLess((single - double).norm(), 128 * torch.finfo().eps * double.norm())

    def test_the_number_of_steps_does_not_grow(self):
        def steps(n):
            inputs = [x.requires_grad_() for x in torch.geqrf(torch.randn(n, n))]
            loss = linalg.householder_product(*inputs).sum()
            with profile() as run:
                loss.backward()
            return sum(event.name == "aten::matmul" for event in run.events())

        self.assertEqual(steps(32), steps(4))


if __name__ == "__main__":
    run_tests()
