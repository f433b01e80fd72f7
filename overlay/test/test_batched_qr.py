# Owner(s): ["module: linear algebra"]
"""The QR family's batched routes have LAPACK's accuracy and conventions."""

import itertools
import math

import torch
from torch import linalg
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
)
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests

from batched_linalg_layouts import check_layouts
from batched_linalg_utils import (
    DTYPES,
    ROUTES,
    SHAPES,
    assert_accurate,
    assert_neighbours_do_not_matter,
    eps,
    matrices_of_any_rank,
    norm,
    orthogonality_ratio,
    policy,
    product_ratio,
    taking,
    wide,
)


class TestQr(TestCase):
    @onlyCPU
    @dtypes(*DTYPES)
    def test_accuracy(self, device, dtype):
        for m, n in SHAPES:
            A, scale = matrices_of_any_rank(m, n, dtype)
            with taking("lanes", "qr", "geqrf", "householder_product"):
                modes = [linalg.qr(A, mode) for mode in ("reduced", "complete")]
                self.assertEqual(linalg.qr(A, "r").R, modes[0].R, atol=0, rtol=0)
                H, tau = torch.geqrf(A)
                modes.append((linalg.householder_product(H[..., :m], tau), H[:, :n].triu()))
            for Q, R in modes:
                self.assertEqual(R, R.triu(), atol=0, rtol=0)
                assert_accurate(product_ratio(A, wide(Q) @ (wide(R) / scale), scale), (m, n))
                assert_accurate(orthogonality_ratio(Q), (m, n))

    @onlyCPU
    @dtypes(*DTYPES)
    def test_signs_and_trivial_reflectors_are_lapacks(self, device, dtype):
        A = torch.randn(5, 4, 4, dtype=dtype)
        A[1], A[2], A[3], A[4, 0, 0] = A[1].triu(), 0, -torch.eye(4), 0
        with policy("stock"):
            expected = torch.geqrf(A)
        with taking("lanes", "geqrf"):
            self.assertEqual(torch.geqrf(A), expected)

    @onlyCPU
    @dtypes(*DTYPES)
    def test_columns_of_any_scale_keep_their_accuracy(self, device, dtype):
        info = torch.finfo(dtype)
        scales = torch.tensor([info.tiny / info.eps**2, 1, info.max * info.eps], dtype=dtype)
        A = torch.randn(20, 6, 3, dtype=dtype)
        with taking("lanes", "qr"):
            self.assertEqual(linalg.qr(A * scales).Q, linalg.qr(A).Q)

    @onlyCPU
    @dtypes(*DTYPES)
    def test_ormqr(self, device, dtype):
        for (m, n), left, adjoint in itertools.product(SHAPES, (True, False), (True, False)):
            H, tau = torch.geqrf(torch.randn(3, m, n, dtype=dtype))
            C = torch.randn(3, m, 1 + 3 * n % 35, dtype=dtype)
            C = C if left else C.mT
            with policy("stock"):
                expected = torch.ormqr(wide(H), wide(tau), wide(C), left, adjoint)
            with taking("lanes", "ormqr"):
                X = torch.ormqr(H, tau, C, left, adjoint)
            assert_accurate(norm(X - expected) / (m * norm(C) * eps(C)), (m, n))

    @onlyCPU
    @dtypes(*DTYPES)
    def test_neighbours(self, device, dtype):
        A = matrices_of_any_rank(7, 5, dtype, count=9)[0]
        H, tau = torch.geqrf(A)
        assert_neighbours_do_not_matter("qr", linalg.qr, A)
        assert_neighbours_do_not_matter("geqrf", torch.geqrf, A)
        assert_neighbours_do_not_matter("householder_product", linalg.householder_product, H, tau)
        assert_neighbours_do_not_matter("ormqr", torch.ormqr, H, tau, A)

    @onlyCPU
    def test_nan_shows(self, device):
        A = torch.eye(4, 3).repeat(12, 1, 1)
        A.view(12, 12).fill_diagonal_(math.nan)
        with taking("lanes", "qr"):
            self.assertTrue(linalg.qr(A).R.isnan().flatten(1).any(1).all())

    @onlyCPU
    @parametrize("route", ROUTES)
    @parametrize("op", ("qr", "geqrf", "householder_product", "ormqr"))
    def test_layouts(self, device, route, op):
        def call(case):
            A = case.dominant(case.m, case.n)
            if op in ("qr", "geqrf"):
                return (A,), {"mode": case.choice("reduced", "complete", "r")} if op == "qr" else {}
            H, tau = torch.geqrf(A)
            if op == "householder_product":
                return (H[..., : case.m], tau[..., : case.choice(None, 1)]), {}
            C, left = case.randn(case.m, case.k), case.flag()
            return (H, tau, C if left else C.mT), {"left": left, "transpose": case.flag()}

        check_layouts(self, route, op, getattr(linalg, op, None) or getattr(torch, op), call)


instantiate_device_type_tests(TestQr, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
