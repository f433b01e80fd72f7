# Owner(s): ["module: linear algebra"]
"""Tiled products with very short rows, with complex entries and with 16-bit entries."""

import itertools
import math
import platform
import unittest

import torch
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
)
from torch.testing._internal.common_utils import TestCase, run_tests

from batched_linalg_utils import (
    DTYPES,
    beside_a_guard_page,
    bits,
    largest_allocation,
    policy,
    routes_of,
    taking,
    threads,
    wide,
)

REALS, COMPLEX, REDUCED = DTYPES[:2], DTYPES[2:], (torch.bfloat16, torch.float16)
on_x86 = unittest.skipUnless(platform.machine() == "x86_64", "stock's rounding is not known")


def integers(*shape, dtype):
    """Their sums are exact in float32, in any order."""
    parts = torch.randint(-5, 6, (*shape, 2)).float()
    return (torch.view_as_complex(parts) if dtype.is_complex else parts[..., 0]).to(dtype).clone()


def by_columns(x):
    return x.mT.contiguous().mT


def as_adjoint(x):
    return x.mH.contiguous().mH


def conjugated(x):
    return x.conj().clone().conj()


def shared(x):
    return x[:1].expand_as(x)


def within(*margins):
    """A layout that cuts the tensor out of a larger one, which holds NaN."""

    def layout(x):
        larger = [size + margin for size, margin in zip(x.shape, margins, strict=True)]
        return x.new_full(larger, math.nan)[: len(x), : x.size(1), : x.size(2)].copy_(x)

    return layout


def batch_innermost(x):
    return x.permute(1, 2, 0).contiguous().permute(2, 0, 1)


LAYOUTS = (torch.clone, by_columns, shared, within(0, 0, 1), within(0, 1, 0), batch_innermost)


def reasons_of(function, *arguments):
    torch.ops.batched_linalg.start_trace()
    function(*arguments)
    return " ".join(torch.ops.batched_linalg.stop_trace()[2::3])


class TestProductKinds(TestCase):
    def check(self, A, B, result_layout=torch.clone):
        """Both A B and beta C + alpha A B are the exact results, rounded once."""
        C = integers(len(A), A.size(1), B.size(2), dtype=A.dtype)
        beta, alpha = (2 - 1j, 3j) if A.is_complex() else (2, -3)
        with policy("stock"):
            exact = wide(A) @ wide(B)
        expected = exact, beta * wide(C) + alpha * exact
        C = result_layout(C)
        with taking("tiled", "bmm"):
            results = torch.bmm(A, B), torch.baddbmm(C, A, B, beta=beta, alpha=alpha, out=C)
        for result, right in zip(results, expected, strict=True):
            self.assertTrue(
                result.equal(right.to(A.dtype)), [(x.shape, x.stride()) for x in (A, B)]
            )

    @onlyCPU
    @dtypes(*REALS, torch.bfloat16)
    def test_short_rows(self, device, dtype):
        pairs = itertools.cycle(itertools.product(LAYOUTS, repeat=2))
        for m, k, n in itertools.product((1, 2, 3, 4, 7, 19), range(1, 10), (1, 2, 3, 4, 5, 8)):
            A, B = integers(37, m, k, dtype=dtype), integers(37, k, n, dtype=dtype)
            self.check(A, B)
            self.check(shared(A), B)
            for left, right in itertools.islice(pairs, 5):
                self.check(left(A), right(B), LAYOUTS[3 + (m + k) % 2])

    @onlyCPU
    @dtypes(*COMPLEX, *REDUCED)
    def test_every_tile_edge(self, device, dtype):
        layouts = (*LAYOUTS, as_adjoint, conjugated)
        pairs = itertools.cycle(itertools.product(layouts, repeat=2))
        columns = (*range(1, 10), 12, 13, 17, 24, 25, 33, 41)
        for m, k, n in itertools.product((1, 2, 3, 4, 5, 9), (1, 2, 3, 17, 70), columns):
            A, B = integers(5, m, k, dtype=dtype), integers(5, k, n, dtype=dtype)
            self.check(A, as_adjoint(B))
            for left, right in itertools.islice(pairs, 3):
                self.check(left(A), right(B))

    @onlyCPU
    @dtypes(*COMPLEX, *REDUCED)
    def test_long_sides_and_batches(self, device, dtype):
        shapes = ((3, 3, 700, 3), (2, 2, 2500, 2), (2, 500, 3, 3), (2, 3, 9, 401), (700, 3, 3, 3))
        for count, m, k, n in shapes:
            A, B = integers(count, m, k, dtype=dtype), integers(count, k, n, dtype=dtype)
            for left, right in itertools.product((conjugated, as_adjoint, shared), repeat=2):
                with threads(2):
                    self.check(left(A), right(B), by_columns if left is right else torch.clone)

    @onlyCPU
    @dtypes(torch.float32, torch.complex64, torch.float16)
    def test_batches_that_broadcast_in_short_lines(self, device, dtype):
        batches = ((120, 2, 3), (120, 1, 3), (120, 2, 1), (120, 1, 1), (2, 3), (2, 1))
        shapes = ((1, 1, 2), (3, 3, 1), (4, 6, 2), (1, 5, 1), (2, 20, 2))
        for (a, b), (m, k, n) in itertools.product(itertools.permutations(batches, 2), shapes):
            A, B = integers(*a, m, k, dtype=dtype), integers(*b, k, n, dtype=dtype)
            expected = (wide(A)[..., None] * wide(B)[..., None, :, :]).sum(-2).to(dtype)
            for left, right in ((A, B), (as_adjoint(A), B), (A, as_adjoint(B))):
                with taking("tiled", "bmm"):
                    self.assertTrue((left @ right).equal(expected), (a, b, m, k, n))

    @onlyCPU
    @dtypes(*DTYPES, *REDUCED)
    def test_nothing_beyond_a_tensor_is_touched(self, device, dtype):
        for n, at_end in itertools.product((1, 2, 3, 5, 9), (False, True)):
            A, B, C = (beside_a_guard_page(integers(37, n, n, dtype=dtype), at_end) for _ in "ABC")
            for left, right in ((A, B), (A.mT, B.mT), (A[-1:].expand_as(A), B.mH)):
                self.check(left, right, C.copy_)

    @onlyCPU
    @dtypes(*DTYPES, *REDUCED)
    def test_entries_that_are_not_finite_spread_as_on_stock(self, device, dtype):
        for (m, k, n), bad in itertools.product(
            ((2, 2, 2), (7, 3, 3), (5, 20, 2), (8, 100, 8)), (math.nan, math.inf)
        ):
            A, B = integers(40, m, k, dtype=dtype), integers(40, k, n, dtype=dtype)
            A[::3, 0, -1], B[::4, 0, -1] = bad, -bad
            for right in (B, as_adjoint(B)):
                with policy("stock"):
                    expected = A @ right
                with taking("tiled", "bmm"):
                    result = A @ right
                self.assertTrue(result.isfinite().equal(expected.isfinite()), (m, k, n))
                if not dtype.is_complex:
                    self.assertEqual(result, expected, atol=0, rtol=0)

    @onlyCPU
    @dtypes(*REDUCED)
    def test_every_number_is_converted_as_by_a_cast(self, device, dtype):
        x = torch.arange(-(2**15), 2**15).short().view(dtype).view(-1, 1, 1)
        for factor in (1, 1.5, 0.3, 200):
            y = torch.full_like(x, factor)
            with taking("tiled", "bmm"):
                self.assertEqual(x @ y, (x.float() * y.float()).to(dtype), atol=0, rtol=0)

    @onlyCPU
    @dtypes(*COMPLEX, *REDUCED)
    def test_a_batch_times_one_matrix(self, device, dtype):
        A, M, bias = (integers(*shape, dtype=dtype) for shape in ((600, 3), (2, 3), (2,)))
        beta = 2j if dtype.is_complex else 2
        with taking("tiled", "mm"):
            result = torch.addmm(bias, A.conj(), M.mH, beta=beta)
        self.assertEqual(result, beta * bias + (A[:, None] * M).sum(-1).conj(), atol=0, rtol=0)

    @onlyCPU
    @dtypes(*COMPLEX)
    def test_a_conjugate_is_not_copied(self, device, dtype):
        X = torch.randn(50, 8, 100, dtype=dtype)
        with taking("tiled", "bmm"):
            G = X @ X.mH
            self.assertLessEqual(largest_allocation(lambda: X @ X.mH), G.nbytes)
        self.assertTrue(G.equal(G.mH))

    @onlyCPU
    @on_x86
    @dtypes(*DTYPES, *REDUCED)
    def test_tiny_products_have_the_bits_of_stock(self, device, dtype):
        scalars = (0.3 - 1j, 1.7 + 2j) if dtype.is_complex else (0.3, 1.7)
        for m, k, n in ((2, 2, 2), (3, 3, 3), (6, 3, 1), (4, 5, 4), (2, 3, 17), (1, 7, 5)):
            # In a larger batch, stock would hand 16-bit products to oneDNN.
            C, A, B = (torch.randn(33, *s, dtype=dtype) for s in ((m, n), (m, k), (k, n)))
            A[::5] *= 0
            for function in (
                lambda C, A, B: A.conj() @ B,
                lambda C, A, B: A @ B.conj(),
                lambda C, A, B: torch.baddbmm(C, A, B, beta=scalars[0], alpha=scalars[1]),
            ):
                with policy("stock"):
                    expected = function(C, A, B)
                with taking("tiled", "bmm"):
                    self.assertTrue(bits(function(C, A, B)).equal(bits(expected)), (m, k, n))

    @onlyCPU
    @dtypes(torch.float32, torch.bfloat16)
    def test_the_products_of_networks_have_the_bits_of_stock(self, device, dtype):
        def step(function, *arguments):
            arguments = [x.detach().requires_grad_() for x in arguments]
            result = function(*arguments)
            return result, *torch.autograd.grad(result, arguments, result.detach().flip(-1))

        def scores(Q, K):
            return torch.baddbmm(Q[..., :1], Q, K.mT, alpha=Q.size(-1) ** -0.5)

        calls = [
            (torch.nn.functional.linear, (batch, inputs), (outputs, inputs), (outputs,))
            for batch in (16, 32, 100)
            for inputs, outputs in (
                (16, 10),
                (32, 10),
                (32, 2),
                (64, 1),
                (16, 32),
                (2, 16),
                (10, 32),
            )
        ]
        calls += [(torch.nn.functional.linear, (rows, 32), (16, 32), (16,)) for rows in (1, 3, 4)]
        for length, head in itertools.product((16, 17, 50, 128, 200), (16, 24, 32, 64)):
            calls += [
                (lambda Q, K: Q @ K.mT, (2, length, head), (2, length, head)),
                (scores, (2, length, head), (2, length, head)),
                (torch.bmm, (2, length, length), (2, length, head)),
            ]
        for (function, *shapes), count in itertools.product(calls, (1, 2)):
            arguments = [torch.randn(shape, dtype=dtype) for shape in shapes]
            with threads(count):
                results = step(function, *arguments)
                with policy("stock"):
                    expected = step(function, *arguments)
            for result, right in zip(results, expected, strict=True):
                self.assertTrue(result.equal(right), shapes)

    @onlyCPU
    @on_x86
    def test_reasons_name_the_cause(self, device):
        def ones(*shape, dtype=torch.float32):
            return torch.ones(shape, dtype=dtype)

        row, half = ones(50, 1, 100, dtype=torch.complex64), ones(2, 4, 600, dtype=torch.float16)
        for A, B, route, words in (
            (row, row.mH, "tiled", "tiles win"),
            (half, half.mT, "stock", "16.bit.* right matrix"),
            (ones(2, 4, 5000), ones(2, 5000, 4), "stock", "inner side is long|BLAS is as fast"),
            (ones(50, 32), ones(10, 32).T, "stock", "networks have|BLAS is as fast"),
        ):
            self.assertEqual(routes_of(torch.matmul, A, B)[1], [route])
            self.assertRegex(reasons_of(torch.matmul, A, B), words)


instantiate_device_type_tests(TestProductKinds, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
