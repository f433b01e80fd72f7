# Owner(s): ["module: linear algebra"]
"""nearest_rotation gives a rotation, and no other is nearer."""

import itertools
import math

import torch
from torch import linalg
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
)
from torch.testing._internal.common_utils import parametrize, run_tests

import batched_linalg_utils as utils
from batched_linalg_devices import MovingTestCase
from batched_linalg_utils import ROUTES, assert_accurate, taking, wide


def nearest_rotation(A):
    return torch.ops.batched_linalg.nearest_rotation(A)


class TestNearestRotation(MovingTestCase):
    moved = ("nearest_rotation",)

    def check(self, A, scale):
        R, values, vectors = nearest_rotation(A)
        assert_accurate(utils.orthogonality_ratio(R))
        self.assertTrue((linalg.det(R) > 0).all())
        H = wide(vectors) * (wide(values)[:, None] / scale) @ wide(vectors).mT
        assert_accurate(utils.product_ratio(A, wide(R) @ H, scale))
        # R is the nearest if only the smallest value in size is negative.
        self.assertTrue((values[:, :-1] >= values[:, 1:].abs()).all())

    @dtypes(torch.float32, torch.float64)
    @parametrize("route", ROUTES)
    def test_matrices_of_any_rank(self, dtype, route):
        for n in (1, 2, 3, 4, 9, 40):
            A, scale = utils.matrices_of_any_rank(n, n, dtype)
            with taking(route, "nearest_rotation"):
                self.check(A, scale)
                self.check(A * torch.tensor([-1] + [1] * (n - 1)), scale)

    @parametrize("route", ROUTES)
    def test_signed_permutations(self, route):
        signs = torch.tensor(list(itertools.product((1.0, -1.0), repeat=3)))
        orders = torch.tensor(list(itertools.permutations(range(3))))
        A = (torch.eye(3)[orders] * signs[:, None, None]).flatten(0, 1)
        with taking(route, "nearest_rotation"):
            self.check(A, 1)
            rotations = A[linalg.det(A) > 0]
            self.assertEqual(nearest_rotation(0.3 * rotations)[0], rotations)

    @onlyCPU
    def test_lanes_that_do_not_converge(self):
        before = torch.ops.batched_linalg.set_sweep_limit(0)
        try:
            with taking("lanes", "nearest_rotation", "svd"):
                self.check(torch.randn(20, 5, 5), 1)
        finally:
            torch.ops.batched_linalg.set_sweep_limit(before)

    @parametrize("route", ROUTES)
    def test_failures(self, route):
        for n, entry in itertools.product((1, 3, 40), (math.nan, math.inf)):
            A = torch.randn(20, n, n)
            A[17, -1, 0] = entry
            with taking(route, "nearest_rotation"):
                message = r"\(Batch element 17\): The matrix is not finite"
                self.assertRaisesRegex(linalg.LinAlgError, message, nearest_rotation, A)
        with self.assertRaisesRegex(RuntimeError, "expected a real matrix"):
            nearest_rotation(torch.eye(2) * 1j)


instantiate_device_type_tests(TestNearestRotation, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
