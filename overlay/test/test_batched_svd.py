# Owner(s): ["module: linear algebra"]
"""The batched routes of svd have LAPACK's accuracy, and svd_ex reports failures."""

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
    with_singular_values,
)

try:
    from torch.linalg import svd_ex
except ImportError:  # A stock torch, with the kernels loaded into it.
    from aten_overlay import svd_ex


class TestSvd(TestCase):
    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("full", (False, True))
    def test_accuracy(self, device, dtype, full):
        for m, n in SHAPES:
            A, scale = matrices_of_any_rank(m, n, dtype, count=3 if m < 32 else 1)
            with taking("lanes", "svd", "svdvals"):
                U, S, Vh = linalg.svd(A, full)
                self.assertEqual(linalg.svdvals(A), S, atol=0, rtol=0)
                self.assertEqual(torch.svd(A, not full).V, Vh.mH, atol=0, rtol=0)
            self.assertTrue((S.diff() <= 0).all() and (S >= 0).all())
            k = min(m, n)
            product = (wide(U[..., :k]) * (S[:, None] / scale)) @ wide(Vh[:, :k])
            assert_accurate(product_ratio(A, product, scale) * m / max(m, n) / 2, (m, n))
            assert_accurate(orthogonality_ratio(U) / 2, (m, n))
            assert_accurate(orthogonality_ratio(Vh.mH) / 2, (m, n))

    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("hermitian", (False, True))
    def test_pinv_meets_the_penrose_conditions(self, device, dtype, hermitian):
        values = torch.tensor([3.0, 2, 1, 0, 0])
        A = with_singular_values(values, 20, 5, 8, dtype)
        A = A @ A.mH if hermitian else A
        with taking("lanes", "eigh" if hermitian else "svd"):
            X = linalg.pinv(A, rtol=torch.full((20,), 1e-4), hermitian=hermitian)
            self.assertEqual(
                linalg.matrix_rank(A, rtol=1e-4, hermitian=hermitian).tolist(), [3] * 20
            )
        unit = 8 * eps(A) * norm(A) * norm(X)
        A, X = wide(A), wide(X)
        for left, right in (
            (A @ X @ A, A),
            (X @ A @ X, X),
            ((A @ X).mH, A @ X),
            ((X @ A).mH, X @ A),
        ):
            assert_accurate(norm(left - right) / (norm(right) * unit))

    @onlyCPU
    def test_norms_and_cond_take_lanes(self, device):
        A = with_singular_values(torch.tensor([4.0, 3, 2]), 20, 3, 3, torch.float64)
        for function, value in (
            (linalg.cond, 2),
            (lambda A: linalg.matrix_norm(A, 2), 4),
            (lambda A: linalg.matrix_norm(A, "nuc"), 9),
        ):
            with taking("lanes", "svdvals"):
                self.assertEqual(function(A), A.new_full((20,), value))

    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("shape", ((2, 2), (3, 3), (7, 5), (4, 6)))
    def test_neighbours(self, device, dtype, shape):
        assert_neighbours_do_not_matter(
            "svd", svd_ex, matrices_of_any_rank(*shape, dtype, count=9)[0]
        )

    @onlyCPU
    @parametrize("route", ROUTES)
    @parametrize("bad", (math.nan, math.inf))
    def test_one_bad_matrix(self, device, route, bad):
        A = torch.eye(4, 3).repeat(2, 3, 1, 1)
        A[1, 1, 3, 0] = bad
        with taking(route, "svd"):
            *factors, info = svd_ex(A)
        self.assertEqual(info, torch.tensor([[0, 0, 0], [0, 1, 0]], dtype=torch.int32))
        self.assertTrue(
            all(x[1, 1].isnan().all() and x[info == 0].isfinite().all() for x in factors)
        )
        self.assertEqual(factors[1][info == 0], torch.ones(5, 3))
        with policy(route):
            with self.assertRaisesRegex(linalg.LinAlgError, r"element 4\).*failed to converge"):
                svd_ex(A, check_errors=True)
            if math.isnan(bad):
                self.assertRaisesRegex(
                    linalg.LinAlgError, r"element 4\).*non-finite", linalg.svd, A
                )

    @onlyCPU
    @parametrize("route", ("lanes", "tiled"))
    def test_infinity_raises_wherever_stock_does(self, device, route):
        def error(A):
            try:
                S = linalg.svd(A, full_matrices=False).S
            except linalg.LinAlgError as raised:
                return str(raised)
            self.assertFalse(S[1].isfinite().all())

        shapes = ((300, 3), (3, 300), (9, 2)) + ((5, 3), (4, 4)) * (route == "lanes")
        for shape, place in itertools.product(shapes, ((0, 0), (-1, -1), (0, -1))):
            A = torch.randn(4, *shape)
            A[1][place] = math.inf
            # Other LAPACKs may never return. With them, the results are NaN.
            with policy("stock"):
                expected = error(A) if torch.backends.mkl.is_available() else None
            with taking(route, "svd"):
                self.assertEqual(error(A), expected)

    def test_ex_has_derivatives_and_a_vmap_rule(self, device):
        A = torch.randn(3, 4, 3, dtype=torch.float64, device=device, requires_grad=True)

        def invariants(A):
            U, S, Vh, _ = svd_ex(A, False)
            return S, U @ Vh

        torch.autograd.gradcheck(invariants, A, check_forward_ad=True, fast_mode=True)
        self.assertEqual(torch.vmap(svd_ex)(A), svd_ex(A))
        U, _, _, info = svd_ex(torch.empty(2, 3, 0, device=device))
        self.assertEqual((U, info.tolist()), (torch.eye(3, device=device).expand(2, 3, 3), [0, 0]))

    @onlyCPU
    @parametrize("route", ROUTES)
    @parametrize("op", ("svd", "svdvals"))
    def test_layouts(self, device, route, op):
        def call(case):
            A = case.randn(case.m, case.n) / 50 + torch.eye(case.m, case.n) * torch.arange(
                1, case.n + 1
            )
            return (A,), {"full_matrices": False} if op == "svd" else {}

        check_layouts(self, route, op, getattr(linalg, op), call, up_to_phase=(0, 2))

    @onlyCPU
    def test_a_tall_matrix_keeps_the_span_of_graded_columns(self, device):
        for m, n in ((4, 3), (6, 4), (11, 7)):
            X, scales = torch.randn(1000, m, 2 * m), 10 ** (5 * torch.rand(1000, m, 1))
            A = (X @ X.mT * scales * scales.mT)[..., :n]
            with taking("lanes", "svd"):
                U = linalg.svd(A, full_matrices=False).U.double()
            Q = linalg.qr(A.double()).Q
            self.assertLess((U - Q @ (Q.mT @ U)).abs().amax((1, 2)).quantile(0.99), 1e-3)


instantiate_device_type_tests(TestSvd, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
