# Owner(s): ["module: linear algebra"]
"""matmul of batches that broadcast."""

import itertools

import torch
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
)
from torch.testing._internal.common_utils import TestCase, run_tests

from batched_linalg_utils import (
    DOUBLES,
    largest_allocation,
    policy,
    routes_of,
)


def integers(*shape, dtype):
    """Their sums are exact, in any order."""
    return torch.randint(-9, 10, shape).to(dtype)


class TestMatmulBroadcast(TestCase):
    @onlyCPU
    @dtypes(*DOUBLES)
    def test_batches_that_broadcast(self, device, dtype):
        batches = [(2, 3, 4), (1, 3, 4), (2, 1, 4), (2, 3, 1), (3, 1), (1,), (2, 1, 1)]
        for (a, b), n in itertools.product(itertools.permutations(batches, 2), (1, 3)):
            A, B = integers(*a, 2, 5, dtype=dtype), integers(*b, 5, n, dtype=dtype)
            with policy("stock"):
                expected = A @ B
            with policy("lanes"):
                product = A @ B
            self.assertEqual((product, product.stride()), (expected, expected.stride()))

            def step(A, B):
                A, B = A.detach().requires_grad_(), B.detach().requires_grad_()
                C = A @ B
                gradients = torch.autograd.grad(C, (A, B), C.detach().flip(-2))
                return torch.cat([x.flatten() for x in (C, *gradients)])

            with policy("stock"):
                expected = step(A, B)
            with policy("lanes"):
                result, routes = routes_of(step, A, B)
            self.assertEqual(result, expected)
            self.assertIn("folded", routes)

    @onlyCPU
    def test_a_broadcast_operand_is_not_copied(self, device):
        A, B = torch.randn(4, 1, 128, 128), torch.randn(4, 200, 128, 1)
        for x, y in ((A, B), (B.mT, A)):
            self.assertLessEqual(largest_allocation(lambda x=x, y=y: x @ y), 2 * B.nbytes)
            x, y = x.detach().requires_grad_(), y.detach().requires_grad_()
            largest = largest_allocation(lambda x=x, y=y: (x @ y).sum().backward())
            self.assertLessEqual(largest, 2 * B.nbytes)

    @onlyCPU
    @dtypes(torch.float32, torch.complex64)
    def test_a_product_does_not_depend_on_the_batch(self, device, dtype):
        for m, k, n in ((3, 3, 1), (4, 6, 5), (2, 9, 3), (8, 8, 8)):
            for a, b in (((2000, 3), (3,)), ((3,), (2000, 3)), ((2000, 3), (2000, 1))):
                A = torch.randn(*a, m, k, dtype=dtype, requires_grad=True)
                B = torch.randn(*b, k, n, dtype=dtype, requires_grad=True)
                few = [x[:2] if x.dim() == 4 else x for x in (A, B)]
                self.assertTrue(torch.equal((A @ B)[:2], few[0] @ few[1]), (m, k, n, a, b))


instantiate_device_type_tests(TestMatmulBroadcast, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
