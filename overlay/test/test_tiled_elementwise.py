# Owner(s): ["module: linear algebra"]
"""Elementwise ops on batches of small matrices give stock's bits and strides."""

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
    threads,
)

REALS = (torch.float32, torch.float64)
SIDES = [(n, n) for n in (2, 3, 4, 5, 8, 9, 17, 33, 64)] + [(3, 20), (20, 3), (9, 64), (100, 7)]
BINARY = (torch.add, torch.sub, torch.mul, torch.div)
COMPARISONS = (torch.eq, torch.ne, torch.lt, torch.le, torch.gt, torch.ge)


def numbers(*shape, dtype):
    """Some are equal, and some are zero, tiny or not finite."""
    special = torch.tensor([0.0, -0.0, 1.0, 1e-42, math.inf, -math.inf, math.nan])
    picks = special[torch.randint(len(special), shape)]
    return picks.where(torch.rand(shape) < 0.3, torch.randn(shape)).to(dtype)


def awkward_operands(count, m, n, dtype):
    yield numbers(count, n, m, dtype=dtype).mT
    yield numbers(m, n, dtype=dtype)
    yield numbers(count, 1, n, dtype=dtype)
    yield numbers(count, m, 1, dtype=dtype)
    yield numbers(count, 1, 1, dtype=dtype)
    yield numbers(count, m + 1, n + 2, dtype=dtype)[:, 1:, 2:]
    yield numbers(m, n, count, dtype=dtype).movedim(-1, 0)


class TestTiledElementwise(TestCase):
    def assert_as_stock(self, function, *arguments, route="tiled"):
        with policy("stock"):
            expected = function(*arguments)
        key = "elementwise.tiled"
        before = torch.ops.batched_linalg.route_counts()[key]
        with policy(route):
            result = function(*arguments)
        message = f"{function} {[(x.shape, x.stride()) for x in arguments]}"
        self.assertGreater(torch.ops.batched_linalg.route_counts()[key], before, message)
        self.assertTrue(result.stride() == expected.stride(), message)
        if result.is_floating_point():  # The sign of a NaN is the compiler's choice.
            result, expected = (x.nan_to_num(7.5, math.inf, -math.inf) for x in (result, expected))
        self.assertTrue(bits(result).equal(bits(expected)), message)

    @onlyCPU
    @dtypes(*REALS)
    def test_arithmetic_and_comparisons(self, device, dtype):
        functions = itertools.cycle(BINARY + COMPARISONS + (lambda a, b: a.add(b, alpha=-1),))
        for m, n in SIDES:
            count = 5 + 1500 // (m * n)
            A = numbers(count, m, n, dtype=dtype)
            for B in awkward_operands(count, m, n, dtype):
                self.assert_as_stock(next(functions), A, B)
                self.assert_as_stock(next(functions), B, A)
                self.assert_as_stock(lambda A, B: A.clone().mul_(B), A, B)
                self.assert_as_stock(lambda A, B: torch.sub(B, A, out=torch.empty_like(A)), A, B)
                self.assert_as_stock(lambda A, B: torch.empty_like(A).copy_(B), A, B)

    @onlyCPU
    @dtypes(*REALS, torch.complex64, torch.int32, torch.int64)
    def test_copies_in_every_order(self, device, dtype):
        x = torch.randint(-(2**31), 2**31, (11, 8, 3, 9, 4)).to(dtype)
        with threads(2):
            for order in list(itertools.permutations(range(5)))[1:]:
                self.assert_as_stock(torch.Tensor.contiguous, x.permute(order))

    @onlyCPU
    @dtypes(*REALS, torch.complex64, torch.int64)
    def test_triangles(self, device, dtype):
        for (m, n), diagonal in itertools.product(SIDES[:-1], (-(2**40), -2, 0, 1, 70)):
            A = numbers(3, 7, m, n, dtype=dtype if dtype in REALS else torch.float32)
            A = A if dtype in REALS else (99 * A.nan_to_num(0, 0, 0)).to(dtype)
            for x in (A, A.mT, A[:, :1].expand_as(A)):
                self.assert_as_stock(lambda x, k=diagonal: x.tril(k), x)
                self.assert_as_stock(lambda x, k=diagonal: x.triu(k), x)
                self.assert_as_stock(lambda x, k=diagonal: x.clone().triu_(k), x)

    @onlyCPU
    def test_nothing_beyond_a_tensor_is_touched(self, device):
        for n, at_end in itertools.product((2, 3, 5, 9), (False, True)):
            A, C = (beside_a_guard_page(torch.randn(77, n, n), at_end) for _ in "AC")
            self.assert_as_stock(lambda A, C=C: torch.add(A, A.mT, out=C).clone(), A)
            self.assert_as_stock(lambda A, C=C: C.copy_(A.mT).clone(), A)

    @onlyCPU
    def test_large_batches_take_the_kernel_unasked(self, device):
        A = torch.randn(100_000, 4, 4)
        with threads(2):
            for function in (torch.tril, lambda A: A + A.mT, lambda A: A.mT.contiguous()):
                self.assert_as_stock(function, A, route="auto")

    @onlyCPU
    def test_a_complex_product_that_underflows(self, device):
        """Stock's scalar loop gives such a zero one sign, and its vector loop the other."""
        z = torch.full((500, 3, 11), -1e-30 - 1e-30j)
        for rows in (z, z[..., :3], z.mT):
            self.assert_as_stock(torch.mul, rows, torch.full((500, 1, 1), 1e-30))

    @onlyCPU
    def test_many_strided_tensors_are_stacked_unasked(self, device):
        columns = torch.randn(20_000, 16).unbind(-1)
        self.assert_as_stock(lambda *x: torch.stack(x[::-1], -1), *columns, route="auto")

    @onlyCPU
    def test_unusual_calls_end_as_on_stock(self, device):
        def outcome(function):
            A = torch.arange(9000.0).view(1000, 3, 3)
            try:
                result = function(A)
            except (RuntimeError, IndexError) as error:
                return str(error)
            return result, result.dtype, result.stride()

        for function in (
            lambda A: A.add_(A.mT),
            lambda A: A.copy_(A.mT),
            lambda A: A.add_(A[:, :1]),
            lambda A: A[:, :1].add_(A),
            lambda A: A[:1].expand_as(A).mul_(A.mT.clone()),
            lambda A: A + A[:, :2],
            lambda A: A.copy_(A[:, :2].clone()),
            lambda A: A.add(A.mT, alpha=0.3),
            lambda A: A.add(A.mT, alpha=1j),
            lambda A: A.sub(A.mT, alpha=True),
            lambda A: A + A.mT.double(),
            lambda A: A.long() / A.mT.long(),
            lambda A: A + A.mT._neg_view(),
            lambda A: torch.add(A, A.mT, out=A.double()),
            lambda A: torch.add(A, A.mT, out=A.long()),
            lambda A: A.add(A.mT, alpha=1e50),
            lambda A: A.sub(A.mT, alpha=1e50),
            lambda A: A.add(A.mT, alpha=True),
            lambda A: A.add(A.mT, alpha=1 + 0j),
            lambda A: A.clone().sub_(A.mT, alpha=-1 + 0j),
            lambda A: A.clone().add_(A.mT[None]),
            lambda A: A.clone().copy_(A.mT[None]),
            lambda A: A[1:].copy_(A[:-1].mT),
            lambda A: A[:1].expand_as(A).copy_(A.mT.clone()),
            lambda A: torch.mul(A[1:], A[1:].mT.clone(), out=A[:-1]),
            lambda A: torch.lt(A, A.mT, out=A[:1].bool().expand_as(A)),
            lambda A: A.to(torch.uint32).tril().long(),
            lambda A: A.to(torch.uint64).triu_().long(),
            lambda A: A[:1].expand_as(A).tril_(),
            lambda A: torch.tril(A, out=A.double()),
            lambda A: torch.triu(A[1:], out=A[:-1]),
            lambda A: A.sum(3),
            lambda A: A.sum((1, 1)),
            lambda A: torch.sum(A, 1, dtype=torch.float32, out=A[:, 0].double()),
            lambda A: torch.sum(A, 1, out=A[:, 0].long()),
            lambda A: torch.sum(A, 1, out=A[0, 0].clone().expand(1000, 3)),
            lambda A: A.cfloat() * A[:, :2].clone(),
            lambda A: A.cfloat() / A.double(),
            lambda A: A.clone().mul_(A.cfloat()),
            lambda A: A.cfloat().add(A.cfloat().mT, alpha=1j),
            lambda A: A < 1j,
            lambda A: (A + 0.1) == 0.1,
            lambda A: torch.where(A[:, :2] > 5, A, A),
            lambda A: torch.where(A, A, A),
            lambda A: torch.where(A > 5, A, A.double()),
            lambda A: A.masked_fill_(A[None] > 5, 1e50),
            lambda A: A.int().masked_fill_(A > 5, 2**40),
            lambda A: A.masked_fill_(A > 5, 1j),
            lambda A: A.diagonal(0, 1, 2).long().log(),
            lambda A: torch.cat([A, A[1:]], -1),
            lambda A: torch.cat([A, A.double()], -1),
            lambda A: torch.cat([A, A.new_empty(0)], -1),
            lambda A: torch.cat([A, A], 3),
            lambda A: torch.cat([A[..., :1], A[..., 1:]], -1, out=A),
            lambda A: A[..., [0, 3]],
            lambda A: A[:, [0, 1], [0, 1, 2]],
            lambda A: A[..., torch.tensor([0.0])],
            lambda A: A[..., torch.tensor([True, False, True])],
            lambda A: A.to(torch.uint32)[..., [0, 1]].long(),
            lambda A: A.argmax(3),
            lambda A: A.max(-4).values,
            lambda A: A.amax((1, -2)),
            lambda A: A[:, :0].amax(1),
            lambda A: A.byte().all(-1),
            lambda A: A.any(-1),
            lambda A: torch.linalg.vector_norm(A, 3, -1),
            lambda A: torch.linalg.vector_norm(A, dim=-1, dtype=torch.float64),
            lambda A: torch.linalg.vector_norm(A.long(), dim=-1),
            lambda A: torch.linalg.cross(A, A, dim=0),
            lambda A: torch.linalg.cross(A, A.double()),
            lambda A: torch.linalg.cross(A, A[0]),
        ):
            # On two threads, stock's triu races with itself if its output overlaps its input.
            with policy("stock"), threads(1):
                expected = outcome(function)
            for route in ("auto", "tiled"):
                with policy(route), threads(1):
                    self.assertEqual(outcome(function), expected, atol=0, rtol=0)


instantiate_device_type_tests(TestTiledElementwise, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
