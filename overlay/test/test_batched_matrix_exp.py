# Owner(s): ["module: linear algebra"]
"""matrix_exp and its derivative in lanes, and matrix_exp by the products of tiles or BLAS."""

import itertools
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

from batched_linalg_utils import (
    DOUBLES,
    DTYPES,
    assert_neighbours_do_not_matter,
    eps,
    norm,
    policy,
    taking,
    wide,
)

ROUTES = ("lanes", "tiled", "lapack")


def generators(n, dtype, count=6):
    """Each has a 1-norm of 1."""
    A = torch.randn(count, n, n, dtype=dtype)
    rates = A.abs().to(dtype) * (1 - torch.eye(n))
    kinds = {
        "gaussian": A,
        "skew": A - A.mH,
        "rates": rates - rates.sum(-1).diag_embed(),
        "nilpotent": A.triu(1),
        "decaying": -A @ A.mH - torch.eye(n),
        "diagonal": A * torch.eye(n),
    }
    return {name: x / norm(x)[:, None, None] for name, x in kinds.items()}


def precise_exp(A):
    """A long series of a small part of A, squared back."""
    A, result = wide(A), torch.eye(A.size(-1))
    halvings = max(0, math.ceil(math.log2(norm(A).max())))
    for k in range(24, 0, -1):
        result = torch.eye(A.size(-1)) + A / (k * 2**halvings) @ wide(result).to(A.dtype)
    return linalg.matrix_power(result, 2**halvings)


def error(result, expected):
    return (norm(wide(result) - expected) / norm(expected)).max() / eps(result)


def gradient(A, G):
    A = A.detach().requires_grad_()
    return torch.autograd.grad(linalg.matrix_exp(A), A, G)[0]


class TestMatrixExp(TestCase):
    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("route", ROUTES)
    def test_accuracy_from_tiny_norms_to_the_edge_of_overflow(self, device, dtype, route):
        edge = 0.97 * math.log(torch.finfo(dtype).max)
        for n, size in itertools.product((2, 3, 5, 8, 17), (1e-8, 3e-3, 0.67, 1.29, 7.7, edge)):
            for name, A in generators(n, dtype).items():
                A = size * A
                with taking(route, "matrix_exp"):
                    result = linalg.matrix_exp(A)
                with policy("stock"):
                    expected, stock = precise_exp(A), linalg.matrix_exp(A)
                allowed = max(4 * error(stock, expected), 12 * (1 + size))
                self.assertLess(error(result, expected), allowed, f"{n} {size} {name}")

    @onlyCPU
    @dtypes(*DTYPES)
    def test_a_single_large_matrix_at_the_reach_of_each_degree(self, device, dtype):
        for angle in (1e-17, 2e-8, 1e-7, 3e-4, 5.9e-4, 0.049, 0.29, 0.58, 1.09, 1.5, 3, 20):
            turn = torch.tensor([[0, -angle], [angle, 0]], dtype=dtype)
            rounded = turn[1, 0].real.item()
            cos, sin = math.cos(rounded), math.sin(rounded)
            exact = wide(turn).new_tensor([[cos, -sin], [sin, cos]])
            with taking("lapack", "matrix_exp"):
                result = linalg.matrix_exp(torch.block_diag(*[turn] * 35))
            self.assertLess(error(result, torch.block_diag(*[exact] * 35)), 4 * (1 + angle), angle)

    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("route", ROUTES)
    def test_mixed_units(self, device, dtype, route):
        for n, spread in itertools.product((2, 3, 9, 20), (7, 15, 22, 90)):
            for name, A in generators(n, dtype).items():
                A, powers = 3 * A, torch.linspace(0, spread, n).round()[torch.randperm(n)]
                ratios = 2 ** (powers[:, None] - powers)
                with taking(route, "matrix_exp"):
                    result = linalg.matrix_exp(A * ratios) / ratios
                self.assertLess(error(result, precise_exp(A)), 50, f"{n} {spread} {name}")

    @onlyCPU
    @dtypes(*DTYPES)
    def test_gradient_in_mixed_units_and_at_any_scale(self, device, dtype):
        top = math.log2(torch.finfo(dtype).max)
        for n, (spread, scale) in itertools.product(
            (2, 5), ((15, 0), (22, 20), (90, 0), (0, top - 2))
        ):
            for name, A in generators(n, dtype, count=16).items():
                A, G = 3 * A - 5 * torch.eye(n), torch.randn_like(A).sgn()
                powers = torch.linspace(0, spread, n, dtype=A.real.dtype).round()
                ratios = 2 ** (powers[:, None] - powers)
                with taking("lanes", "matrix_exp_backward"):
                    result = gradient(A * ratios, G / ratios * 2.0**scale) / 2.0**scale * ratios
                with policy("stock"):
                    expected = gradient(wide(A), wide(G))
                self.assertLess(error(result, expected), 200, f"{n} {spread} {name}")

    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("route", ROUTES)
    def test_a_slow_rate_beside_a_fast_one(self, device, dtype, route):
        for fast in (1e3, 1e5, 1e12):
            A = torch.tensor([[-fast, fast, 0], [0, -1, 0], [0, 0, -30]], dtype=dtype)
            slow = math.exp(-1)
            exact = wide(A).new_tensor(
                [[0, slow * fast / (fast - 1), 0], [0, slow, 0], [0, 0, math.exp(-30)]]
            )
            with taking(route, "matrix_exp"):
                self.assertEqual(wide(linalg.matrix_exp(A)), exact, atol=0, rtol=200 * eps(A))

    @onlyCPU
    @parametrize("route", ROUTES)
    def test_balancing_keeps_the_end_of_a_long_chain(self, device, route):
        A = torch.full((23,), 2.0**21, dtype=torch.float64).diag(1) - torch.eye(24)
        with taking(route, "matrix_exp"):
            corner = linalg.matrix_exp(A)[0, -1].item()
        self.assertEqual(corner, 2.0 ** (21 * 23) / math.factorial(23) / math.e, atol=0, rtol=1e-12)

    @onlyCPU
    @dtypes(torch.float16, torch.bfloat16)
    def test_16_bits_and_autocast(self, device, dtype):
        for shape in ((2, 2), (64, 3, 3), (40, 40), (3, 70, 70)):
            A = (torch.randn(shape) / shape[-1] ** 0.5).to(dtype)
            expected = linalg.matrix_exp(A.float())
            self.assertLess(error(expected, precise_exp(A)), 30)
            out = torch.ops.aten.linalg_matrix_exp.out(A, out=A.new_empty(0))
            self.assertEqual((linalg.matrix_exp(A), out), (expected.to(dtype),) * 2, atol=0, rtol=0)
            with torch.autocast("cpu", dtype):
                self.assertEqual(linalg.matrix_exp(A.float()), expected, atol=0, rtol=0)

    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("route", ("tiled", "lapack"))
    def test_strides_of_large_matrices(self, device, dtype, route):
        A = torch.randn(3, 2, 35, 70, dtype=dtype).transpose(0, 1)[..., ::2].mH / 6
        with taking(route, "matrix_exp"):
            self.assertLess(error(linalg.matrix_exp(A), precise_exp(A)), 50)

    @onlyCPU
    @dtypes(*DTYPES)
    def test_tiles_are_as_accurate_as_blas(self, device, dtype):
        for n in (33, 48, 63, 128):
            A = 9 * torch.cat([*generators(n, dtype, count=1).values()])
            expected, errors = precise_exp(A), {}
            for route in ("tiled", "lapack"):
                with taking(route, "matrix_exp"):
                    errors[route] = error(linalg.matrix_exp(A), expected)
            self.assertLess(errors["tiled"], 2 * errors["lapack"], n)

    @onlyCPU
    @dtypes(*DTYPES)
    def test_gradient_is_a_block_of_a_larger_exponential(self, device, dtype):
        for n, size in itertools.product((2, 3, 7), (1e-8, 0.67, 1.29, 30)):
            for name, A in generators(n, dtype, count=16).items():
                A, G = size * A, torch.randn_like(A)
                with policy("stock"):
                    block = torch.cat(
                        [torch.cat([A.mH, G / 64], -1), torch.cat([0 * A, A.mH], -1)], -2
                    )
                    expected = 64 * precise_exp(block)[:, :n, n:]
                # The cotangent's own size changes nothing.
                for scale in (1, 2.0**-40, 2.0**40):
                    with taking("lanes", "matrix_exp_backward"):
                        result = gradient(A, scale * G) / scale
                    self.assertLess(error(result, expected), 30 * (1 + size), f"{n} {size} {name}")

    @onlyCPU
    def test_a_few_matrices_have_one_gradient_under_every_transform(self, device):
        A, G = 4 * torch.randn(2, 15, 5, 5)
        (expected,) = torch.func.vjp(linalg.matrix_exp, A)[1](G)
        self.assertEqual(gradient(A, G), expected, atol=0, rtol=0)

    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("route", ROUTES)
    def test_exact_values(self, device, dtype, route):
        N = torch.tensor([[0, 3], [0, 0]], dtype=dtype)
        with taking(route, "matrix_exp"):
            self.assertTrue(linalg.matrix_exp(0 * N).equal(torch.eye(2, dtype=dtype)))
            self.assertTrue(linalg.matrix_exp(N).equal(torch.eye(2) + N))
            self.assertTrue(linalg.matrix_exp(-1e30 * torch.eye(2, dtype=dtype)).eq(0).all())
            for bad in (math.nan, math.inf, -math.inf):
                self.assertTrue(linalg.matrix_exp(N.masked_fill(N != 0, bad)).isnan().all())

    @onlyCPU
    @dtypes(*DTYPES)
    def test_neighbours(self, device, dtype):
        A, G = torch.randn(2, 301, 4, 4, dtype=dtype)
        bad = (0, math.nan, math.inf, 1e3, 1e9)
        assert_neighbours_do_not_matter("matrix_exp", linalg.matrix_exp, A, bad=bad)
        assert_neighbours_do_not_matter("matrix_exp_backward", gradient, A, G, bad=bad)

    @onlyCPU
    @dtypes(*DOUBLES)
    def test_higher_derivatives(self, device, dtype):
        A = torch.randn(2, 3, 3, dtype=dtype).mT.requires_grad_()
        with taking("lanes", "matrix_exp", "matrix_exp_backward"):
            self.assertTrue(gradcheck(linalg.matrix_exp, A, check_forward_ad=True))
            self.assertTrue(gradgradcheck(linalg.matrix_exp, A, fast_mode=True))


instantiate_device_type_tests(TestMatrixExp, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
