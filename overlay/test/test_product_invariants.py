# Owner(s): ["module: linear algebra"]
"""What stays true of mm, addmm, bmm and baddbmm, whichever route they take."""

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

from batched_linalg_utils import DTYPES, bits, policy, routes_of, taking, threads

REALS, COMPLEX = DTYPES[:2], DTYPES[2:]
# These lie on both sides of the sizes at which a kernel, a tile or a block changes.
ROWS = (1, 2, 3, 4, 5, 8, 9, 16, 17, 64, 65, 200, 255, 256, 481, 482, 721)
BATCHES = (1, 2, 7, 8, 9, 17, 50, 200)
INNER_AND_COLUMNS = ((2, 2), (3, 3), (4, 1), (8, 1), (8, 2), (5, 4), (8, 8), (32, 3), (9, 11))
INNER_AND_COLUMNS += ((3, 16), (16, 16), (22, 22), (33, 40), (16, 100), (300, 5), (300, 14))


def by_columns(x):
    return x.mT.contiguous().mT


LAYOUTS = list(itertools.product((torch.clone, by_columns), repeat=2))


def is_ours(function, *arguments):
    return set(routes_of(function, *arguments)[1]) - {"stock"} != set()


class TestProductInvariants(TestCase):
    def assert_parts_agree(self, function, whole, parts, label):
        """function(count) gives the first results of function(whole), wherever it does on stock.

        A part with few entries can agree by chance, so stock has to agree on several draws.
        """

        def agreeing(seed):
            call = function(torch.Generator().manual_seed(seed))
            with threads(2):
                expected = call(whole)
            with threads(1):
                return {count for count in parts if call(count).equal(expected[:count])}

        lost = set(parts) - agreeing(0)
        with policy("stock"):
            for seed in range(20):
                if lost:
                    lost &= agreeing(seed)
        self.assertFalse(lost, label)

    @onlyCPU
    @dtypes(*DTYPES)
    def test_a_row_does_not_depend_on_the_number_of_rows(self, device, dtype):
        functions = {
            "mm": lambda C, A, B: A @ B,
            "addmm": lambda C, A, B: torch.addmm(C, A, B, beta=0.3, alpha=1.7),
            "bmm": lambda C, A, B: torch.bmm(A.expand(60, -1, -1), B.expand(60, -1, -1))[0],
        }
        ours = set()
        for (k, n), (left, right), name in itertools.product(INNER_AND_COLUMNS, LAYOUTS, functions):
            if name == "bmm" and k * n > (20 if dtype.is_complex else 100):
                name = "small batch"
            product = functions.get(name, lambda C, A, B: torch.bmm(A[None], B[None])[0])

            def draw(generator, k=k, n=n, left=left, right=right, product=product):
                C, A, B = (
                    torch.randn(shape, dtype=dtype, generator=generator)
                    for shape in ((1000, n), (1000, k), (k, n))
                )
                A, B = left(A), right(B)
                return lambda rows: product(C[:rows], A[:rows], B)

            self.assert_parts_agree(draw, 1000, ROWS, (name, k, n, left, right))
            if is_ours(draw(None), 5):
                ours.add(name)
        self.assertTrue(ours >= {"mm", "addmm", "bmm"} or dtype.is_complex)

    @onlyCPU
    @dtypes(*DTYPES)
    def test_a_matrix_does_not_depend_on_the_batch(self, device, dtype):
        functions = (
            lambda C, A, B: A @ B,
            lambda C, A, B: torch.baddbmm(C, A, B, beta=0.3, alpha=1.7),
        )
        for m, (k, n), (left, right), product in itertools.product(
            (1, 2, 7, 16), INNER_AND_COLUMNS[:12], LAYOUTS, functions
        ):

            def draw(generator, sides=((m, n), (m, k), (k, n)), rest=(left, right, product)):
                left, right, product = rest
                C, A, B = (torch.randn(300, *s, dtype=dtype, generator=generator) for s in sides)
                A, B = left(A), right(B)
                return lambda count: product(C[:count], A[:count], B[:count])

            self.assert_parts_agree(draw, 300, BATCHES, (m, k, n, left, right))

    @onlyCPU
    @dtypes(*REALS)
    def test_lanes_and_tiles_have_the_same_bits(self, device, dtype):
        for (m, k, n), (beta, alpha) in itertools.product(
            ((1, 1, 1), (2, 2, 2), (8, 3, 1), (5, 7, 3), (16, 16, 11)),
            ((0, 1), (0, -0.7), (1, 1), (0.3, 1.7)),
        ):
            C, A, B = (torch.randn(40, *sides, dtype=dtype) for sides in ((m, n), (m, k), (k, n)))
            A[::3] *= 0
            results = []
            for route in ("lanes", "tiled"):
                with taking(route, "bmm"):
                    results.append(bits(torch.baddbmm(C, A, B, beta=beta, alpha=alpha)))
            self.assertTrue(results[0].equal(results[1]), (m, k, n, beta, alpha))

    @onlyCPU
    @unittest.skipUnless(platform.machine() == "x86_64", "complex products stay with stock")
    @dtypes(*COMPLEX)
    def test_complex_lanes_have_the_bits_of_stock(self, device, dtype):
        for (m, k, n), (beta, alpha) in itertools.product(
            ((2, 2, 2), (4, 4, 1), (3, 5, 4), (7, 7, 7)), ((0, 1), (0, 0.7j), (0.3 - 1j, 1.7 + 2j))
        ):
            C, A, B = (torch.randn(99, *sides, dtype=dtype) for sides in ((m, n), (m, k), (k, n)))
            with policy("stock"):
                expected = torch.baddbmm(C, A, B.conj(), beta=beta, alpha=alpha)
            with taking("lanes", "bmm"):
                result = torch.baddbmm(C, A, B.conj(), beta=beta, alpha=alpha)
            self.assertTrue(result.equal(expected))

    @onlyCPU
    @dtypes(*DTYPES)
    def test_gram_matrices_are_hermitian(self, device, dtype):
        sides, ours = (1, 2, 3, 4, 7, 8, 11, 16, 33, 300), 0
        grams = (lambda X: X @ X.mH, lambda X: X.mH @ X)
        for batch, m, k, gram in itertools.product(((), (2,), (64,)), sides[:-1], sides, grams):
            if m * k * math.prod(batch) > 20000:
                continue
            X = torch.randn(*batch, m, k, dtype=dtype) * torch.logspace(-2, 3, k)
            if is_ours(gram, X):
                ours += 1
                G = gram(X)
                self.assertTrue(G.equal(G.mH), X.shape)
        self.assertTrue(ours > 0 or platform.machine() != "x86_64")

    @onlyCPU
    @dtypes(*DTYPES)
    def test_bad_arguments_end_as_on_stock(self, device, dtype):
        def outcome(function, batch):
            C, A, B = (torch.ones(*batch, *s, dtype=dtype) for s in ((4, 3), (4, 2), (2, 3)))
            add = torch.baddbmm if batch else torch.addmm
            try:
                return function(add, torch.bmm if batch else torch.mm, C, A, B)
            except RuntimeError as error:
                return repr(error)

        functions = [
            lambda add, _, C, A, B, option={name: x}: add(C, A, B, **option)
            for name in ("alpha", "beta")
            for x in (1e50, -1e50, 1e50j, 2j, 2 + 0j, 1e-50, 0, True, 2**62, math.nan)
        ]
        functions += [
            lambda add, _, C, A, B: add(C, A, B, alpha=0, beta=1e50),
            lambda add, _, C, A, B: add(C, A, B, alpha=1e50, beta=0),
            lambda add, _, C, A, B: add(C, A * math.nan, B, alpha=0),
            lambda add, _, C, A, B: add(C[..., :2], A, B),
            lambda add, _, C, A, B: add(C[..., :2], A, B, beta=0),
            lambda add, _, C, A, B: add(C[None], A, B, beta=0),
            lambda add, _, C, A, B: add(C.real.int(), A, B, beta=0),
            lambda add, _, C, A, B: add(C, A, B, out=C.real.int()),
            lambda add, _, C, A, B: add(C, A, B, out=C[..., :1].clone().expand_as(C)),
            lambda add, _, C, A, B: add(C.flatten()[1:4], A, B, out=C),
            lambda _, times, C, A, B: times(A, B.real.half()),
            lambda _, times, C, A, B: times(A, A),
            lambda _, times, C, A, B: times(A, B, out=C.real.int()),
            lambda _, times, C, A, B: times(A, B, out=C.to("meta")).shape,
            lambda _, times, C, A, B: times(A.requires_grad_(), B, out=C),
        ]
        for (i, function), batch in itertools.product(enumerate(functions), ((), (70,))):
            with policy("stock"):
                expected = outcome(function, batch)
            for route in ("auto", "lanes", "tiled"):
                with policy(route):
                    result = outcome(function, batch)
                self.assertIs(type(result), type(expected), (i, batch, route))
                self.assertEqual(result, expected)


instantiate_device_type_tests(TestProductInvariants, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
