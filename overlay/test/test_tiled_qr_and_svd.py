# Owner(s): ["module: linear algebra"]
"""qr and svd of matrices whose sides are both from 17 to 128."""

import itertools
import math

import torch
from torch import linalg
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
)
from torch.testing._internal.common_utils import TestCase, run_tests

from batched_linalg_layouts import check_layouts
from batched_linalg_utils import (
    DOUBLES,
    DTYPES,
    assert_accurate,
    beside_a_guard_page,
    bits,
    matrices_of_any_rank,
    orthogonality_ratio,
    peak_allocation,
    policy,
    product_ratio,
    rescues,
    routes_of,
    taking,
    threads,
    wide,
    without_rescues,
)

try:
    from torch.linalg import svd_ex
except ImportError:  # A stock torch, with the kernels loaded into it.
    from aten_overlay import svd_ex

# These leave every kind of remainder in a vector. svd starts the last two with a QR factorization.
SHAPES = ((17, 17), (128, 128), (66, 65), (71, 79), (113, 24), (33, 96))


def separated(case):
    """Its singular values lie far apart, so that its vectors are well conditioned."""
    m, n = 17 + 3 * case.m, 17 + 2 * case.n
    case.dtype = torch.promote_types(case.dtype, torch.float64)
    return case.randn(m, n) / 50 + torch.eye(m, n) * torch.arange(1, n + 1)


def qr(case):
    return (separated(case),), {"mode": case.choice("reduced", "complete")}


def svd(case):
    return (separated(case),), {"full_matrices": False}


class TestTiledQrAndSvd(TestCase):
    @onlyCPU
    def test_layouts(self, device):
        check_layouts(self, "tiled", "qr", linalg.qr, qr)
        check_layouts(self, "tiled", "svd", linalg.svd, svd, up_to_phase=(0, 2))

    @onlyCPU
    def test_middle_sizes_take_tiles_unasked(self, device):
        for function in (linalg.qr, linalg.svd, linalg.svdvals):
            for shape in ((65, 65), (128, 128), (40, 128)):
                self.assertEqual(routes_of(function, torch.randn(4, *shape))[1], ["tiled"])
            self.assertNotIn("tiled", routes_of(function, torch.randn(4, 129, 40))[1])

    @onlyCPU
    @dtypes(*DTYPES)
    def test_qr_is_accurate(self, device, dtype):
        for m, n in SHAPES:
            A, scale = matrices_of_any_rank(m, n, dtype, count=1)
            with taking("tiled", "qr"):
                modes = [linalg.qr(A, mode) for mode in ("reduced", "complete")[: 1 + (m > n)]]
                self.assertEqual(linalg.qr(A, "r").R, modes[0].R, atol=0, rtol=0)
            for Q, R in modes:
                self.assertEqual(R, R.triu(), atol=0, rtol=0)
                assert_accurate(product_ratio(A, wide(Q) @ (wide(R) / scale), scale), (m, n))
                assert_accurate(orthogonality_ratio(Q), (m, n))

    @onlyCPU
    @dtypes(*DOUBLES)
    def test_trivial_reflectors_are_lapacks(self, device, dtype):
        A = torch.randn(4, 70, 70, dtype=dtype)
        A[0], A[1], A[2], A[3, 0, 0] = A[0].triu(), 0, -torch.eye(70), 0
        with policy("stock"):
            expected = linalg.qr(A)
        with taking("tiled", "qr"):
            self.assertEqual(linalg.qr(A), expected)

    @onlyCPU
    @dtypes(*DTYPES)
    def test_svd_is_accurate(self, device, dtype):
        for m, n in SHAPES:
            A, scale = matrices_of_any_rank(m, n, dtype, count=1)
            for full in (False, True)[: 1 + (m != n)]:
                with taking("tiled", "svd", "svdvals"), without_rescues():
                    U, S, Vh = linalg.svd(A, full)
                    self.assertEqual(linalg.svdvals(A), S, atol=0, rtol=0)
                self.assertTrue((S.diff() <= 0).all() and (S >= 0).all())
                k = min(m, n)
                product = (wide(U[..., :k]) * (S[:, None] / scale)) @ wide(Vh[:, :k])
                assert_accurate(product_ratio(A, product, scale) * m / max(m, n), (m, n))
                assert_accurate(orthogonality_ratio(U), (m, n))
                assert_accurate(orthogonality_ratio(Vh.mH), (m, n))

    @onlyCPU
    @dtypes(*DOUBLES)
    def test_signs_belong_to_the_matrix(self, device, dtype):
        # One extra column of a full factor is determined up to its sign too.
        for m, n in ((40, 40), (100, 100), (81, 80), (70, 71), (128, 30), (20, 90)):
            A, full = torch.randn(3, m, n, dtype=dtype), abs(m - n) == 1
            with taking("tiled", "svd"):
                expected = linalg.svd(A, full)
            for route in ("lapack", "lanes", "auto"):
                with policy(route):
                    self.assertEqual(linalg.svd(A, full), expected)
                    self.assertEqual(linalg.svd(A[1], full), [x[1] for x in expected])

    @onlyCPU
    @dtypes(*DTYPES)
    def test_a_diagonal_matrix_has_lapacks_vectors(self, device, dtype):
        for m, n in ((65, 65), (128, 128), (100, 90), (128, 40), (40, 100)):
            values = torch.randint(-3, 4, (3, 1, n)).to(dtype)
            A = torch.eye(m, n) * torch.cat([values, values[:1] * 0 + 1])
            with policy("stock"):
                expected = linalg.svd(A, full_matrices=False)
            with taking("tiled", "svd"):
                self.assertEqual(linalg.svd(A, full_matrices=False), expected)

    @onlyCPU
    @dtypes(torch.float32, torch.complex128)
    def test_failures_stay_with_their_matrix(self, device, dtype):
        A = torch.randn(5, 70, 66, dtype=dtype)
        with taking("tiled", "svd", "qr"):
            expected, R = svd_ex(A)[:3], linalg.qr(A).R
            A[1, 69, 3], A[3, 0, 65] = math.nan, math.inf
            *factors, info = svd_ex(A)
            self.assertEqual(linalg.qr(A).R[::2], R[::2], atol=0, rtol=0)
            self.assertFalse(linalg.qr(A).R[1::2].isfinite().all(-1).all(-1).any())
            self.assertRaisesRegex(linalg.LinAlgError, r"element 1\).*finite", linalg.svd, A[:3])
        self.assertEqual(info.tolist(), [0, 1, 0, 1, 0])
        for x, y in zip(factors, expected, strict=True):
            self.assertTrue(x[1::2].isnan().all() and x[::2].equal(y[::2]))

    @onlyCPU
    def test_a_matrix_that_does_not_converge_goes_to_lapack(self, device):
        A = torch.randn(3, 70, 70, dtype=torch.float64)
        with taking("tiled", "svd"):
            expected, before = linalg.svd(A), rescues()
            self.addCleanup(
                torch.ops.batched_linalg.set_sweep_limit,
                torch.ops.batched_linalg.set_sweep_limit(0),
            )
            self.assertEqual(linalg.svd(A), expected)
        self.assertEqual(rescues() - before, 3)

    @onlyCPU
    @dtypes(*DTYPES)
    def test_threads_neighbours_and_alignment_change_no_bit(self, device, dtype):
        def results(A):
            with taking("tiled", "qr", "svd"):
                return *linalg.qr(A), *linalg.svd(A)

        for shape, at_end in itertools.product(((67, 35), (35, 37)), (False, True)):
            A = matrices_of_any_rank(*shape, dtype, count=1)[0]
            with threads(1):
                expected = results(A)
            with threads(2):
                others = results(beside_a_guard_page(A.flip(0), at_end))
            for x, y in zip(others, expected, strict=True):
                self.assertTrue(bits(x.flip(0)).equal(bits(y)))

    @onlyCPU
    def test_scratch_memory_stays_small(self, device):
        A = torch.randn(16, 128, 128, dtype=torch.complex128)
        with threads(1), taking("tiled", "svd"):
            self.assertLess(peak_allocation(lambda: linalg.svd(A)), 2 * A.nbytes + 4e6)


instantiate_device_type_tests(TestTiledQrAndSvd, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
