# Owner(s): ["module: linear algebra"]
"""Sums over the rows or columns of small matrices."""

import itertools

import torch
from torch import linalg
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
)
from torch.testing._internal.common_utils import TestCase, run_tests

from batched_linalg_utils import (
    policy,
    taking,
)

REALS = (torch.float32, torch.float64)


def integers(*shape, dtype):
    """Their sums are exact, in any order."""
    return torch.randint(-9, 10, shape).to(dtype)


class TestTiledSum(TestCase):
    def assert_exact(self, function, *arguments):
        with policy("stock"):
            expected = function(*arguments)
        with taking("tiled", "sum"):
            result = function(*arguments)
        self.assertTrue(result.equal(expected) and result.stride() == expected.stride())

    @onlyCPU
    @dtypes(*REALS)
    def test_sums(self, device, dtype):
        for sides in ((20, 3), (3, 20), (4, 4), (32, 2), (2, 17)):
            x = integers(9, 5, *sides, dtype=dtype)
            for y, dim in ((x, -1), (x, -2), (x, 1), (x.mT, -2), (x.mT, -1)):
                for function in (torch.sum, torch.mean):
                    self.assert_exact(lambda y, f=function, d=dim: f(y, d, True), y)
            self.assert_exact(linalg.vecdot, x, x)
        x = integers(3, 4, 5, 6, dtype=dtype)
        for order, dim in itertools.product(itertools.permutations(range(4)), range(4)):
            with policy("tiled"):
                result = x.permute(order).sum(dim)
            self.assertEqual(result, x.long().permute(order).sum(dim).to(dtype))


instantiate_device_type_tests(TestTiledSum, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
