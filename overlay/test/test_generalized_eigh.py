# Owner(s): ["module: linear algebra"]
"""generalized_eigh is accurate in any units, and names the cause of a failure."""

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

from batched_linalg_devices import MovingTestCase
from batched_linalg_utils import DTYPES, ROUTES, assert_accurate, eps, norm, taking, wide


def generalized_eigh(A, B):
    return torch.ops.batched_linalg.generalized_eigh(A, B)


def lower_of(M):
    return M.tril() + torch.full_like(M, math.nan).triu(1)


def pencils(n, dtype):
    """Among them are tied values, values of zero and a diagonal problem."""
    A, X = torch.randn(2, 20, n, n, dtype=dtype)
    A, B = A + A.mH, X @ X.mH / n + torch.eye(n)
    B = (B + B.mH) / 2
    A[0], A[1], A[2] = 3 * B[0], 0, 1
    A[3], B[3] = A[3] * torch.eye(n), B[3] * torch.eye(n)
    return A, B


class TestGeneralizedEigh(MovingTestCase):
    moved = ("generalized_eigh",)

    def check(self, A, B, L, V):
        n, precision = A.size(-1), eps(V)
        A, B, L, V = map(wide, (A, B, L, V))
        self.assertTrue((L.diff() >= 0).all())
        assert_accurate(norm(V.mH @ B @ V - torch.eye(n)) / (n * precision))
        size = L.abs().amax(-1).clamp_min(1e-300)
        assert_accurate(norm(V.mH @ A @ V - L.diag_embed()) / size / (n * precision))

    @dtypes(*DTYPES)
    @parametrize("route", ROUTES)
    def test_variables_in_mixed_units(self, dtype, route):
        for n, (a, b) in itertools.product((1, 2, 3, 8, 40), ((1, 1), (3e-14, 7e11), (3e17, 7e-9))):
            units = torch.logspace(-3, 3, n)[torch.randperm(n)]
            A, B = (M * (units * units[:, None]) for M in pencils(n, dtype))
            with taking(route, "generalized_eigh"):
                L, V = generalized_eigh(lower_of(A * a), lower_of(B * b))
            self.check(A * a, B * b, L, V)

    @onlyCPU
    def test_lanes_that_do_not_converge(self):
        A, B = pencils(5, torch.float32)
        before = torch.ops.batched_linalg.set_sweep_limit(0)
        try:
            with taking("lanes", "generalized_eigh", "eigh"):
                self.check(A, B, *generalized_eigh(A, B))
        finally:
            torch.ops.batched_linalg.set_sweep_limit(before)

    @dtypes(torch.float32, torch.complex128)
    @parametrize("route", ROUTES)
    def test_failures(self, dtype, route):
        faults = [(1, x, "B is not positive definite") for x in (-1, 0, math.nan, math.inf)]
        faults += [(0, x, "A is not finite") for x in (math.nan, math.inf)]
        for n, (which, entry, cause) in itertools.product((1, 3, 40), faults):
            problem = pencils(n, dtype)
            problem[which][17, -1, -1] = entry
            with taking(route, "generalized_eigh"):
                message = rf"generalized_eigh: \(Batch element 17\): {cause}"
                self.assertRaisesRegex(linalg.LinAlgError, message, generalized_eigh, *problem)


instantiate_device_type_tests(TestGeneralizedEigh, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
