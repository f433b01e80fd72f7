# Owner(s): ["module: linear algebra"]
"""Sums over the rows or columns of small matrices."""

import itertools
import math
import platform
import unittest

import torch
from torch import linalg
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


def numbers(*shape, dtype):
    """Their sizes differ, so that the order of a sum shows."""
    return torch.randn(shape, dtype=dtype) * (3 * torch.randn(shape)).exp()


@unittest.skipUnless(platform.machine() == "x86_64", "sums stay with stock")
class TestTiledSum(TestCase):
    def assert_as_stock(self, function, *arguments):
        with policy("stock"):
            expected = function(*arguments)
        with taking("tiled", "sum"):
            result = function(*arguments)
        label = [(x.shape, x.stride()) for x in arguments]
        self.assertTrue(bits(result).equal(bits(expected)), label)
        self.assertTrue(result.stride() == expected.stride(), label)

    @onlyCPU
    @dtypes(*REALS)
    def test_every_length_has_the_bits_of_stock(self, device, dtype):
        for terms, columns in itertools.product(range(2, 33), (*range(1, 18), 35)):
            x = numbers(37, terms, columns, dtype=dtype)
            x[0], x[1, 0] = -0.0, math.inf
            self.assert_as_stock(lambda x: x.sum(1), x)

    @onlyCPU
    @dtypes(*REALS)
    def test_layouts(self, device, dtype):
        for sides in ((20, 3), (3, 20), (4, 4), (32, 2), (2, 17)):
            x = numbers(9, 5, *sides, dtype=dtype)
            for y, dim in ((x, -1), (x, -2), (x, 1), (x.mT, -2), (x.mT, -1)):
                for function in (torch.sum, torch.mean):
                    self.assert_as_stock(lambda y, f=function, d=dim: f(y, d, True), y)
            self.assert_as_stock(linalg.vecdot, x, x)
        for shape in ((3, 9, 5, 6), (7, 1, 18, 9)):
            x = numbers(*shape, dtype=dtype)
            for order, dim in itertools.product(itertools.permutations(range(4)), range(4)):
                with policy("stock"):
                    expected = x.permute(order).sum(dim)
                with policy("tiled"):
                    self.assertTrue(x.permute(order).sum(dim).equal(expected), (order, dim))

    @onlyCPU
    @dtypes(*REALS)
    def test_a_sum_does_not_depend_on_other_rows(self, device, dtype):
        for sides, count in itertools.product(((3,), (7,), (20, 3), (7, 12)), (1, 2, 3)):
            x = numbers(20000, *sides, dtype=dtype)
            with threads(count):
                whole, routes = routes_of(x.sum, 1)
                self.assertEqual(routes, ["tiled"])
                for part in (0, slice(1), slice(64), slice(5000), slice(None, None, 2)):
                    self.assertTrue(x[part].sum(-len(sides)).equal(whole[part]), (sides, part))

    @onlyCPU
    def test_nothing_beyond_a_tensor_is_touched(self, device):
        for terms, columns, at_end in itertools.product((2, 3, 9), (1, 3), (False, True)):
            x = beside_a_guard_page(torch.randn(77, terms, columns), at_end)
            out = beside_a_guard_page(torch.empty(77, columns), at_end)
            self.assert_as_stock(lambda x, out=out: torch.sum(x, 1, out=out).clone(), x)


instantiate_device_type_tests(TestTiledSum, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
