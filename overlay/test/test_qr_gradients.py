# Owner(s): ["module: linear algebra"]
"""The fused gradients of qr, pinv and lstsq."""

import math

import torch
from torch import linalg
from torch.autograd import gradcheck, gradgradcheck
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
)
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests

from batched_linalg_gradients import (
    check_against_formula,
    check_at_each_size,
    check_derivatives,
    check_memory,
    regular,
)
from batched_linalg_utils import (
    DOUBLES,
    DTYPES,
    largest_allocation,
)


def qr(batch, n, dtype):
    for m in (n, n + 3):
        yield linalg.qr, (regular(*batch, m, n, dtype=dtype),)


def enough_for_lanes(batch, dtype):
    """In float32, fewer than 16 matrices take the formulas of pinv and lstsq."""
    return (16, *batch) if dtype == torch.float32 and math.prod(batch) < 16 else batch


def pinv(batch, n, dtype):
    batch = enough_for_lanes(batch, dtype)
    for sides in ((n, n), (n + 3, n), (n, n + 2)):
        yield linalg.pinv, (regular(*batch, *sides, dtype=dtype),)


def lstsq(batch, n, dtype):
    batch = enough_for_lanes(batch, dtype)
    for m in (n + 3, n):
        A, B = regular(*batch, m, n, dtype=dtype), torch.randn(*batch, m, 2, dtype=dtype)
        for sides in (B, B[..., 0]):
            yield (lambda A, B: linalg.lstsq(A, B).solution), (A, sides)


CALLS = {call.__name__: call for call in (qr, pinv, lstsq)}


class TestQrGradients(TestCase):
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
    def test_a_few_systems_have_one_gradient_under_every_transform(self, device):
        A, B, G = regular(15, 3, 3, dtype=torch.float32), *torch.randn(2, 15, 3, 3)
        for function in (lambda A: linalg.lstsq(A, B)[0], linalg.pinv):
            expected = torch.func.vjp(function, A.detach())[1](G)
            found = torch.autograd.grad(function(A.requires_grad_()), A, G)
            self.assertEqual(found, expected, atol=0, rtol=0)

    @onlyCPU
    @dtypes(*DOUBLES)
    def test_deficient_matrices(self, device, dtype):
        A, B = regular(9, 6, 3, dtype=dtype), torch.randn(9, 6, 2, dtype=dtype)
        A[4, :, 2] = A[4, :, 0]
        check_against_formula(self, "pinv_backward", linalg.pinv, (A,))
        check_against_formula(
            self, "lstsq_backward", lambda A, B: linalg.lstsq(A, B, driver="gelsd").solution, (A, B)
        )

    @onlyCPU
    @dtypes(*DOUBLES)
    def test_matrices_too_tall_for_lanes(self, device, dtype):
        A, B = regular(2, 1500, 3, dtype=dtype), torch.randn(2, 1500, dtype=dtype)
        for function, inputs in (
            (linalg.pinv, (A,)),
            (lambda *x: linalg.lstsq(*x).solution, (A, B)),
        ):
            inputs = [x.detach().requires_grad_() for x in inputs]
            self.assertTrue(gradcheck(function, inputs, fast_mode=True))
            self.assertTrue(gradgradcheck(function, inputs, fast_mode=True))
            largest = largest_allocation(lambda f=function, x=inputs: f(*x).abs().sum().backward())
            self.assertLessEqual(largest, 8 * A.nbytes)

    @onlyCPU
    def test_lstsq_is_differentiated_at_the_rank_that_rcond_gave(self, device):
        A = torch.tensor([1.0, 1e-3], dtype=torch.float64).diag().repeat(20, 1, 1)
        B = torch.ones(20, 2, 1, dtype=torch.float64, requires_grad=True)
        for driver, expected in (("gelsd", [1.0, 0]), ("gelsy", [1.0, 0]), ("gels", [1.0, 1e3])):
            X = linalg.lstsq(A, B, rcond=0.01, driver=driver).solution
            self.assertEqual(torch.autograd.grad(X.sum(), B)[0][0, :, 0].tolist(), expected)


instantiate_device_type_tests(TestQrGradients, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
