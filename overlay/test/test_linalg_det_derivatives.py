# Owner(s): ["module: linear algebra"]
"""The derivatives of det are those of the polynomial that it is, at every rank."""

import itertools
import math
from functools import partial

import torch
from torch import linalg
from torch.autograd import gradcheck, gradgradcheck
from torch.func import grad, hessian, jacfwd, jacrev, jvp, vmap
from torch.profiler import profile
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
)
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests

DOUBLES = (torch.float64, torch.complex128)


def well_conditioned(*shape, device, dtype=torch.float64):
    noise = torch.randn(*shape, dtype=dtype, device=device)
    return noise / 2 + 3 * torch.eye(*shape[-2:], device=device)


def leibniz(A):
    def term(order):
        swaps = sum(a > b for a, b in itertools.combinations(order, 2))
        return (-1) ** swaps * math.prod(A[..., i, j] for i, j in enumerate(order))

    return sum(map(term, itertools.permutations(range(A.size(-1)))))


def of_every_rank(n, dtype, *, device):
    """Products of each rank, and matrices whose zero pivots and singular values are exact."""
    products = [
        torch.randn(n, rank, dtype=dtype, device=device)
        @ torch.randn(rank, n, dtype=dtype, device=device)
        for rank in range(n + 1)
    ]
    projections = torch.ones(n, n, dtype=dtype, device=device).tril().diag_embed()
    shift = torch.ones(n - 1, dtype=dtype, device=device).diag(1)
    return torch.stack([*products, *projections, shift, torch.ones_like(shift)])


def gradient(function, A, **options):
    A = A.detach().requires_grad_()
    result = function(A)
    return torch.autograd.grad(result, A, torch.ones_like(result), **options)[0]


def peak_bytes(work):
    with profile(profile_memory=True) as run:
        work()
    events = [e for e in run.profiler.kineto_results.events() if e.name() == "[memory]"]
    return max(itertools.accumulate(e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())))


class TestDetDerivatives(TestCase):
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

    @dtypes(torch.float32, *DOUBLES)
    @parametrize("n", (1, 2, 3, 5))
    def test_gradient_is_the_cofactors(self, device, dtype, n):
        batch = of_every_rank(n, dtype, device=device)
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

    def test_a_graph_costs_an_ill_conditioned_gradient_no_digits(self, device):
        U, V = linalg.qr(torch.randn(2, 50, 4, 4, dtype=torch.float64, device=device)).Q
        A = U * torch.tensor([1, 1, 1, 1e-7], device=device) @ V
        actual = gradient(linalg.det, A, create_graph=True)
        self.assertEqual(actual, gradient(leibniz, A), atol=1e-14, rtol=0)

    @dtypes(*DOUBLES)
    def test_gradcheck(self, device, dtype):
        for n in (1, 2, 4):
            self.check_gradients(linalg.det, of_every_rank(n, dtype, device=device))
        for shape in ((3, 3), (0, 0), (2, 0, 0), (0, 3, 3)):
            self.check_gradients(linalg.det, well_conditioned(*shape, dtype=dtype, device=device))

    @dtypes(*DOUBLES)
    def test_all_orders(self, device, dtype):
        for A in (torch.eye(3, dtype=dtype, device=device), of_every_rank(3, dtype, device=device)):
            self.check_all_orders(linalg.det, A)

    def test_second_and_third_derivatives(self, device):
        A = of_every_rank(3, torch.float64, device=device)
        for derivative in (hessian, lambda f: jacfwd(jacrev(jacfwd(f)))):
            self.assertEqual(vmap(derivative(linalg.det))(A), vmap(derivative(leibniz))(A))

    @dtypes(*DOUBLES)
    @parametrize("n", (2, 4, 5))
    def test_four_derivatives_along_a_line(self, device, dtype, n):
        def derivatives(function):
            t = torch.zeros(len(A), 1, 1, dtype=torch.float64, device=device, requires_grad=True)
            found = [function(A + t * direction).real]
            for _ in range(min(n, 4)):
                found += torch.autograd.grad(found[-1].sum(), t, create_graph=True)
            return found

        A = of_every_rank(n, dtype, device=device)
        direction = torch.randn_like(A)
        self.assertEqual(derivatives(linalg.det), derivatives(leibniz))

    def test_hessian_near_a_singular_matrix(self, device):
        for n, small in itertools.product((3, 4), (1e-4, 1e-7, 1e-10, 1e-13)):
            U, V = linalg.qr(torch.randn(2, n, n, dtype=torch.float64, device=device)).Q
            A = U * U.new_tensor([1] * (n - 1) + [small]) @ V
            self.assertEqual(hessian(linalg.det)(A), hessian(leibniz)(A), atol=1e-7, rtol=0)

    def test_many_zero_pivots(self, device):
        expected = torch.zeros(21, 21, device=device)
        expected[-1, 0] = 1
        for create_graph in (False, True):
            A = torch.ones(20, device=device).diag(1)
            self.assertEqual(gradient(linalg.det, A, create_graph=create_graph), expected)

    def test_rows_of_very_different_sizes(self, device):
        sizes = torch.tensor([[1e10], [1], [1e-10]], device=device)
        A = well_conditioned(3, 3, device=device).float() * sizes
        self.assertEqual(grad(linalg.det)(A), grad(leibniz)(A), atol=0, rtol=1e-4)

    def test_nan_stays_in_its_matrix(self, device):
        A = of_every_rank(3, torch.float64, device=device)
        A[0, 0, 0] = math.nan
        for create_graph in (False, True):
            actual = gradient(linalg.det, A, create_graph=create_graph)
            self.assertTrue(actual[0].isnan().any())
            self.assertEqual(actual[1:], gradient(leibniz, A[1:]))

    def test_only_higher_derivatives_of_singular_matrices_take_an_svd(self, device):
        def svd_shapes(work):
            with profile(record_shapes=True) as run:
                work()
            return [e.input_shapes[0] for e in run.events() if e.name == "aten::_linalg_svd"]

        regular = well_conditioned(5, 4, 4, device=device) / 1e6
        mixed = torch.cat([regular, torch.ones(1, 4, 4, device=device)])
        self.assertEqual(svd_shapes(lambda: vmap(hessian(linalg.det))(regular)), [])
        self.assertEqual(svd_shapes(lambda: gradient(linalg.det, mixed)), [])
        self.assertEqual(svd_shapes(lambda: vmap(jacrev(linalg.det))(mixed)), [])
        self.assertEqual(svd_shapes(lambda: vmap(jacfwd(linalg.det))(mixed)), [])
        for work in (
            lambda: gradient(linalg.det, mixed, create_graph=True),
            lambda: vmap(grad(linalg.det))(mixed),
        ):
            self.assertEqual(svd_shapes(work), [[1, 4, 4]])

    def test_singular_matrices_anywhere_in_nested_vmaps(self, device):
        A = of_every_rank(4, torch.float64, device=device)[:10].repeat(3, 1, 1)
        A = A[torch.randperm(30)].unflatten(0, (2, 3, 5)).movedim(1, -1)
        for derivative in (grad, jacrev, jacfwd, hessian):
            found, expected = (
                vmap(vmap(derivative(lambda A, f=f: f(A).sum()), 1), -1)(A)
                for f in (linalg.det, leibniz)
            )
            self.assertEqual(found, expected)

    def test_an_outer_graph_sees_through_a_transform(self, device):
        A, W = of_every_rank(4, torch.float64, device=device), torch.randn(4, 4, device=device)
        for derivative in (grad, jacrev, jacfwd):
            found, expected = (
                gradient(lambda A, f=f, d=derivative: vmap(d(f))(A) * W, A)
                for f in (linalg.det, leibniz)
            )
            self.assertEqual(found, expected)

    @onlyCPU
    @parametrize("singular", (False, True))
    def test_memory(self, device, singular):
        A = well_conditioned(400, 17, 17, device=device)
        A[7] *= not singular
        limits = [
            (3.5, lambda: jvp(linalg.det, (A,), (A,))),
            (3.5, lambda: vmap(jacrev(linalg.det))(A)),
            (4.5, lambda: gradient(linalg.det, A, create_graph=True)),
            (9 if singular else 3.5, lambda: vmap(grad(linalg.det))(A)),
        ]
        for limit, work in limits:
            self.assertLess(peak_bytes(work), limit * A.nbytes)


instantiate_device_type_tests(TestDetDerivatives, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
