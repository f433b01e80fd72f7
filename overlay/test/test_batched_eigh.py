# Owner(s): ["module: linear algebra"]
"""The batched routes of eigh have LAPACK's accuracy, and eigh_ex reports failures."""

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
    SIZES,
    assert_accurate,
    assert_neighbours_do_not_matter,
    matrices_of_any_rank,
    orthogonality_ratio,
    policy,
    product_ratio,
    taking,
    wide,
)

try:
    from torch.linalg import eigh_ex
except ImportError:  # A stock torch, with the kernels loaded into it.
    from aten_overlay import eigh_ex


def hermitian(n, dtype, count=2):
    """Indefinite and tridiagonal ones, and one for each spectrum that the kinds have."""
    A, scale = matrices_of_any_rank(n, n, dtype, count)
    U, S, _ = linalg.svd(wide(A) / scale)
    signs = 1 - 2 * torch.randint(2, S.shape)
    similar = ((U * (S * signs)[:, None]) @ U.mH * scale).to(dtype)
    wilkinson = (torch.arange(n) - n // 2).abs().diag() + torch.ones(n - 1).diag(1) * 2
    A = torch.cat([A, similar, wilkinson[None]])
    return A / 2 + A.mH / 2, torch.cat([scale, scale, scale.new_ones(1, 1, 1)])


class TestEigh(TestCase):
    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("uplo", "LU")
    def test_accuracy(self, device, dtype, uplo):
        for n in SIZES:
            A, scale = hermitian(n, dtype, count=2 if n < 32 else 1)
            inside = torch.ones(n, n, dtype=torch.bool)
            read = A.where(inside.tril() if uplo == "L" else inside.triu(), math.nan)
            if dtype.is_complex:
                read.imag.diagonal(0, -2, -1).fill_(math.nan)
            with taking("lanes", "eigh", "eigvalsh"):
                L, V = linalg.eigh(read, uplo)
                self.assertEqual(linalg.eigvalsh(read, uplo), L, atol=0, rtol=0)
            self.assertTrue((L.diff() >= 0).all())
            product = (wide(V) * (L[:, None] / scale)) @ wide(V).mH
            assert_accurate(product_ratio(A, product, scale) / 2, n)
            assert_accurate(orthogonality_ratio(V) / 2, n)

    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("n", (2, 3, 4, 7))
    def test_neighbours(self, device, dtype, n):
        assert_neighbours_do_not_matter("eigh", eigh_ex, hermitian(n, dtype, count=5)[0])

    @onlyCPU
    @parametrize("route", ROUTES)
    @parametrize("bad", (math.nan, math.inf))
    @parametrize("n", (1, 2, 3, 40))
    def test_one_bad_matrix(self, device, route, bad, n):
        A = torch.arange(1.0, n + 1).diag().repeat(2, 3, 1, 1)
        A[1, 1, 0, 0] = bad
        with taking(route, "eigh"):
            L, V, info = eigh_ex(A)
        self.assertEqual(info, torch.tensor([[0, 0, 0], [0, 1, 0]], dtype=torch.int32))
        self.assertTrue(L[1, 1].isnan().all() and V[1, 1].isnan().all())
        self.assertEqual(L[info == 0], torch.arange(1.0, n + 1).expand(5, n))
        with policy(route):
            with self.assertRaisesRegex(linalg.LinAlgError, r"element 4\).*failed to converge"):
                eigh_ex(A, check_errors=True)
            if n <= 2:
                self.assertEqual(linalg.eigvalsh(A), L)
            else:
                self.assertRaisesRegex(linalg.LinAlgError, r"element 4\)", linalg.eigvalsh, A)

    def test_ex_has_derivatives_and_a_vmap_rule(self, device):
        A = torch.randn(3, 4, 4, dtype=torch.float64, device=device, requires_grad=True)

        def invariants(A):
            L, V, _ = eigh_ex(A + A.mT)
            return L, V.abs()

        torch.autograd.gradcheck(invariants, A, check_forward_ad=True, fast_mode=True)
        self.assertEqual(torch.vmap(eigh_ex)(A), eigh_ex(A))
        for shape in ((0, 2, 2), (2, 0, 0)):
            self.assertEqual(
                eigh_ex(torch.empty(shape, device=device)).info.tolist(), [0] * shape[0]
            )

    @onlyCPU
    @parametrize("route", ROUTES)
    @parametrize("op", ("eigh", "eigvalsh"))
    def test_layouts(self, device, route, op):
        def call(case):
            A = case.randn(case.n, case.n) / (4 * case.n) + torch.arange(case.n).diag()
            return (A,), {"UPLO": case.choice("L", "U", "u")}

        check_layouts(self, route, op, getattr(linalg, op), call, up_to_phase=(1,))


instantiate_device_type_tests(TestEigh, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
