# Owner(s): ["module: linear algebra"]
"""cholesky_update is backward stable, and refuses a downdate that is not definite."""

import itertools
import math

import torch
from torch import linalg
from torch.testing._internal.common_device_type import dtypes, instantiate_device_type_tests
from torch.testing._internal.common_utils import parametrize, run_tests

import batched_linalg_utils as utils
from batched_linalg_devices import MovingTestCase
from batched_linalg_utils import DTYPES, ROUTES, assert_accurate, norm, taking, wide


def update(L, V, downdate=False):
    return torch.ops.batched_linalg.cholesky_update(L, V, downdate)


def gram(X):
    return wide(X) @ wide(X).mH


class TestCholeskyUpdate(MovingTestCase):
    moved = ("cholesky_update",)

    @dtypes(*DTYPES)
    @parametrize("route", ROUTES)
    def test_graded_factors_at_any_scale(self, dtype, route):
        limits = torch.finfo(dtype)
        scales = (1, 0.3 * limits.tiny**0.75, 0.3 * limits.max**0.9)
        for n, k, scale in itertools.product((1, 2, 5, 17), (1, 3), scales):
            grades = torch.logspace(0, -4, n)[torch.randperm(n), None].double()
            L = linalg.cholesky(utils.positive_definite(n, dtype)[0][:12] + torch.eye(n))
            L, V = ((x * grades * scale).to(dtype) for x in (L, torch.randn(12, n, k, dtype=dtype)))
            with taking(route, "cholesky_update"):
                N = update(L + torch.full_like(L, math.nan).triu(1), V)
                back = update(N, V / 2, True)
            self.assertTrue(N.equal(N.tril()) and (N.diagonal(0, -2, -1).real > 0).all())
            L, V, N, back = (wide(x) / scale / grades for x in (L, V, N, back))
            unit = n * limits.eps * norm(gram(N))
            assert_accurate(norm(gram(L) + gram(V) - gram(N)) / unit)
            assert_accurate(norm(gram(N) - gram(V / 2) - gram(back)) / unit)

    @dtypes(*DTYPES)
    @parametrize("route", ROUTES)
    def test_a_factor_from_qr_or_from_nothing(self, dtype, route):
        X, V = torch.randn(2, 9, 8, 4, dtype=dtype)
        L = linalg.qr(X).R.mH * torch.randn(4, dtype=dtype).sgn()
        with taking(route, "cholesky_update"):
            self.assertEqual(update(L, V.mH), linalg.cholesky(X.mH @ X + V.mH @ V))
            self.assertEqual(update(0 * L, V.mH), linalg.cholesky(V.mH @ V))
            self.assertEqual(update(0 * L, 0 * V.mH), 0 * L)
        self.assertEqual(update(L, V.mH[..., :0]), linalg.cholesky(X.mH @ X))

    @dtypes(*DTYPES)
    @parametrize("route", ROUTES)
    def test_a_downdate_that_is_not_definite(self, dtype, route):
        L = torch.eye(3, dtype=dtype) * 0.7
        for bad in ([0, 0.7, 0], [0.5, 0, 0.5], [0, math.nan, 0], [math.inf, 0, 0]):
            V = torch.zeros(4, 5, 3, 1, dtype=dtype)
            V[3, 2:, :, 0] = torch.tensor(bad, dtype=dtype)
            V[3, 2:, 1, 0] = L[1, 1] if bad[1] == 0.7 else V[3, 2, 1, 0]
            message = r"cholesky_update: \(Batch element 17\): .* not positive definite"
            with taking(route, "cholesky_update"):
                self.assertRaisesRegex(linalg.LinAlgError, message, update, L, V, True)

    def test_a_large_factor(self):
        L, V = torch.eye(150).double() + torch.rand(150, 150).tril() / 150, torch.randn(150, 70)
        self.assertEqual(update(L, V.double()), linalg.cholesky(gram(L) + gram(V)))

    def test_neighbours_do_not_matter(self):
        L, V = torch.randn(2, 70, 5, 5)
        utils.assert_neighbours_do_not_matter("cholesky_update", update, L, V)


instantiate_device_type_tests(TestCholeskyUpdate, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
