# Owner(s): ["module: linear algebra"]
"""The derivatives of householder_product hold for any tau, and do not loop."""

import itertools
from functools import partial

import torch
from torch import linalg
from torch.autograd import gradcheck, gradgradcheck
from torch.func import jacfwd, jacrev, jvp, vmap
from torch.profiler import profile
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
)
from torch.testing._internal.common_utils import TestCase, run_tests

DOUBLES = (torch.float64, torch.complex128)


class TestHouseholderDerivatives(TestCase):
    def check_gradients(self, function, *inputs):
        inputs = [x.detach().requires_grad_() for x in inputs]
        both = {"check_batched_grad": True, "fast_mode": True}
        forward = {"check_forward_ad": True, "check_batched_forward_grad": True}
        self.assertTrue(gradcheck(function, inputs, **forward, **both))
        self.assertTrue(gradgradcheck(function, inputs, check_fwd_over_rev=True, **both))

    def check_all_orders(self, function, *inputs):
        """Compares the four orders of the two modes, and vmap of each, with differences."""
        # jacfwd and jacrev need real arguments and results. The arguments are therefore a factor
        # on the inputs, and the lengths of steps in two directions.
        directions = [torch.randn(*x.shape, 2, dtype=x.dtype, device=x.device) / 2 for x in inputs]
        factors = torch.tensor([1, 1.25], dtype=torch.float64, device=inputs[0].device)
        origin, h = torch.zeros_like(factors), 1e-4

        def near(factor, t):
            pairs = zip(inputs, directions, strict=True)
            y = function(*(factor * x + (direction * t).sum(-1) for x, direction in pairs))
            return torch.cat([(y * unit).real.flatten() for unit in (1, -1j)[: 1 + y.is_complex()]])

        def by_differences(f):
            entries = [
                near(f, a + b) - near(f, a - b) - near(f, b - a) + near(f, -a - b)
                for a, b in itertools.product((origin + h).diag(), repeat=2)
            ]
            return torch.stack(entries, -1).unflatten(-1, (2, 2)) / (4 * h * h)

        expected = torch.stack([by_differences(factor) for factor in factors])
        for outer, inner in itertools.product((jacfwd, jacrev), repeat=2):
            second = outer(inner(near, argnums=1), argnums=1)
            check = partial(self.assertEqual, atol=1e-5, rtol=1e-5, msg=f"{outer} of {inner}")
            check(second(factors[0], origin), expected[0])
            check(vmap(second, (0, None))(factors, origin), expected)

    @dtypes(*DOUBLES)
    def test_shapes(self, device, dtype):
        for *batch, m, n, k in ((4, 4, 4), (2, 5, 3, 2), (3, 2, 0), (0, 0, 0), (0, 3, 2, 2)):
            A = torch.randn(*batch, m, n, dtype=dtype, device=device)
            tau = torch.randn(*batch, k, dtype=dtype, device=device)
            self.check_gradients(linalg.householder_product, A, tau)

    @dtypes(*DOUBLES)
    def test_reflectors_that_are_the_identity_or_singular(self, device, dtype):
        A = torch.randn(4, 3, dtype=dtype, device=device)
        singular = 1 / (1 + A[2:, 1].abs().square().sum().item())
        tau = torch.tensor([0, singular, 0.5], dtype=dtype, device=device)
        self.check_gradients(linalg.householder_product, A, tau)
        self.check_all_orders(linalg.householder_product, A, tau)

    def test_single_precision_is_accurate(self, device):
        def gradients(dtype):
            inputs = [x.to(dtype).requires_grad_() for x in reflectors]
            Q = linalg.householder_product(*inputs)
            return torch.autograd.grad(Q, inputs, weights.to(dtype))

        reflectors = torch.geqrf(torch.randn(128, 128, device=device))
        weights = torch.randn(128, 128, device=device)
        for double, single in zip(gradients(torch.float64), gradients(torch.float32), strict=True):
            self.assertLess((single - double).norm(), 128 * torch.finfo().eps * double.norm())

    def test_the_number_of_steps_does_not_grow(self, device):
        def steps(n):
            inputs = [x.requires_grad_() for x in torch.geqrf(torch.randn(n, n, device=device))]
            loss = linalg.householder_product(*inputs).sum()
            with profile() as run:
                loss.backward()
            return sum(event.name == "aten::matmul" for event in run.events())

        self.assertEqual(steps(32), steps(4))

    @onlyCPU
    @dtypes(*DOUBLES)
    def test_memory(self, device, dtype):
        def held(work):
            with profile(profile_memory=True) as run:
                work()
            events = sorted(run.profiler.kineto_results.events(), key=lambda e: e.start_ns())
            sizes = (e.nbytes() for e in events if e.name() == "[memory]")
            return max(itertools.accumulate(sizes)) / inputs[0].nbytes

        inputs = tuple(torch.geqrf(torch.randn(400, 16, 16, dtype=dtype, device=device)))
        self.assertLess(held(lambda: jvp(linalg.householder_product, inputs, inputs)), 10)
        Q = linalg.householder_product(*(x.requires_grad_() for x in inputs))
        self.assertLess(held(lambda: Q.backward(Q.detach())), 4.5)


instantiate_device_type_tests(TestHouseholderDerivatives, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
