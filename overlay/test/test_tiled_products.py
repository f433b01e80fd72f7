# Owner(s): ["module: linear algebra"]
"""Small and thin products in tiles."""

import itertools
import math

import torch
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
)
from torch.testing._internal.common_utils import TestCase, run_tests

from batched_linalg_utils import (
    beside_a_guard_page,
    bits,
    policy,
    routes_of,
    taking,
    threads,
)

REALS = (torch.float32, torch.float64)


def integers(*shape, dtype):
    """Their sums are exact, in any order."""
    return torch.randint(-9, 10, shape).to(dtype)


def by_columns(x):
    return x.mT.contiguous().mT


def with_gaps(x):
    return torch.full((*x.shape, 2), math.nan, dtype=x.dtype)[..., 0].copy_(x)


LAYOUTS = (torch.clone, by_columns, with_gaps)


class TestTiledProducts(TestCase):
    def assert_exact(self, function, *arguments, op="bmm", route="tiled"):
        with policy("stock"):
            expected = function(*arguments)
        with taking(route, op):
            result = function(*arguments)
        shapes = [(x.shape, x.stride()) for x in arguments]
        self.assertTrue(result.equal(expected), shapes)
        self.assertEqual(result.stride(), expected.stride(), msg=str(shapes))

    @onlyCPU
    @dtypes(*REALS)
    def test_every_tile_edge(self, device, dtype):
        columns = (*range(1, 19), 23, 24, 25, 32, 33, 40, 47, 49, 64)
        for m, k, n in itertools.product((1, 2, 3, 4, 5, 6, 11), (1, 3, 8, 37), columns):
            A, B, C = (integers(3, *sides, dtype=dtype) for sides in ((m, k), (k, n), (m, n)))
            for right in (B, by_columns(B)):
                self.assert_exact(torch.bmm, A, right)
                self.assert_exact(lambda *x: torch.baddbmm(*x, beta=2, alpha=-3), C, A, right)

    @onlyCPU
    @dtypes(*REALS)
    def test_long_sides_in_every_layout(self, device, dtype):
        shapes = [(2, 700, 3), (5, 300, 400), (1000, 3, 3), (3, 9, 1000), (500, 16, 401)]
        shapes += [(481, 33, 1), (1, 33, 481), (20, 3, 3), (4, 4, 4)]
        for (m, k, n), left, right in itertools.product(shapes, LAYOUTS, LAYOUTS):
            count = 3 if m * k * n > 200 else 333
            A, B = integers(count, m, k, dtype=dtype), integers(count, k, n, dtype=dtype)
            A, B, C = left(A), right(B), integers(count, m, n, dtype=dtype)
            with threads(2):
                self.assert_exact(torch.bmm, A, B)
                self.assert_exact(torch.bmm, A[:1].expand_as(A), B)
                self.assert_exact(torch.bmm, A, B[:1].expand_as(B))

                def in_place(C, A, B, layout=right):
                    C = layout(C.clone())
                    return torch.baddbmm(C, A, B, beta=-1, out=C)

                self.assert_exact(in_place, C, A, B)

    @onlyCPU
    @dtypes(*REALS)
    def test_nothing_beyond_a_tensor_is_touched(self, device, dtype):
        for n, at_end in itertools.product((1, 2, 3, 5, 7, 9, 17), (False, True)):
            A, B, C = (beside_a_guard_page(integers(5, n, n, dtype=dtype), at_end) for _ in "ABC")
            for right in (B, B.mT):
                self.assert_exact(lambda A, B, C=C: torch.bmm(A, B, out=C).clone(), A, right)

    @onlyCPU
    @dtypes(*REALS)
    def test_entries_that_are_not_finite_stay_in_their_rows(self, device, dtype):
        for k, n in itertools.product((3, 13, 35), (1, 2, 3, 11)):
            A, B = torch.ones(2, 5, k, dtype=dtype), torch.ones(2, k, n, dtype=dtype)
            A[0, 1, k - 3], A[1, 2, 0] = math.inf, -math.inf
            self.assert_exact(torch.bmm, A, B)
            self.assert_exact(torch.bmm, A, by_columns(B))
            nan = torch.full((2, 5, n), math.nan, dtype=dtype)
            self.assert_exact(lambda *x: torch.baddbmm(*x, beta=0, alpha=2), nan, A, B)

    @onlyCPU
    def test_threads_and_neighbours_change_no_bit(self, device):
        for m, k, n in ((3, 3, 3), (7, 300, 11), (600, 5, 2), (9, 40, 1)):
            A, B = torch.randn(200, m, k), torch.randn(200, k, n)
            with taking("tiled", "bmm"):
                with threads(2):
                    whole = A @ B
                with threads(1):
                    self.assertTrue(bits(A[7:9] @ B[7:9]).equal(bits(whole[7:9])))

    @onlyCPU
    def test_a_long_inner_side_is_as_accurate_as_stock(self, device):
        A, B = torch.rand(8, 4, 20000), torch.rand(8, 20000, 4)
        for right in (B, by_columns(B)):
            with taking("tiled", "bmm"):
                product = A @ right
            self.assertEqual(
                product.double(), (A.double()[..., None] * B[:, None]).sum(-2), atol=0, rtol=1e-6
            )

    @onlyCPU
    @dtypes(*REALS)
    def test_a_batch_times_one_matrix(self, device, dtype):
        A, M, bias = (integers(*shape, dtype=dtype) for shape in ((300, 4, 3), (3, 2), (2,)))
        for function, arguments in (
            (torch.matmul, (A, M)),
            (torch.matmul, (M.T.requires_grad_(), A.mT)),
            (torch.nn.functional.linear, (A, M.T, bias)),
            (lambda *x: torch.addmm(*x, beta=3, alpha=2), (bias, A.flatten(0, 1), M)),
        ):
            self.assert_exact(function, *arguments, op="mm")
            self.assertEqual(routes_of(function, *arguments)[1], ["tiled"])


instantiate_device_type_tests(TestTiledProducts, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
