# Owner(s): ["module: linear algebra"]
"""eigh and svd converge, keep small values, and give each matrix its own signs."""

import contextlib
import math

import torch
from torch import linalg
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
)
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests

from batched_linalg_families import Draw, draw
from batched_linalg_utils import (
    DTYPES,
    ROUTES,
    eps,
    policy,
    rescues,
    taking,
    wide,
    without_rescues,
)

try:
    from torch.linalg import eigh_ex, svd_ex
except ImportError:  # A stock torch, with the kernels loaded into it.
    from aten_overlay import eigh_ex, svd_ex


@contextlib.contextmanager
def sweep_limit(sweeps):
    before = torch.ops.batched_linalg.set_sweep_limit(sweeps)
    try:
        yield
    finally:
        torch.ops.batched_linalg.set_sweep_limit(before)


def eigenvectors(A, uplo="L"):
    return linalg.eigh(A + A.mH, uplo).eigenvectors


def singular_vectors(A):
    U, _, Vh = linalg.svd(A, full_matrices=False)
    return torch.cat([U, Vh.mH], -2) / math.sqrt(2)


def agree(X, Y):
    """For each matrix, whether all its unit columns have the same sign or phase."""
    return ((X.conj() * Y).sum(-2).real > 0.99).all(-1)


def covariances(count, n, dtype, decades):
    """Well conditioned but for their scales, which fall, rise or are shuffled."""
    X = torch.randn(count, 4 * n, n, dtype=dtype)
    grades = torch.logspace(0, decades, n, dtype=X.real.dtype)
    orders = [torch.arange(n), torch.arange(n).flip(0), torch.randperm(n)]
    grades = torch.stack([grades[orders[i % 3]] for i in range(count)])
    return X.mH @ X, grades[:, :, None] * grades[:, None]


class TestSpectra(TestCase):
    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("n", (3, 5, 8, 16, 32))
    def test_repeated_values_converge(self, device, dtype, n):
        count = 4000 // n
        Q = linalg.qr(wide(torch.randn(count, n, n, dtype=dtype))).Q
        scales = 1 + 9 * torch.rand(count, 1, dtype=torch.float64)
        reflections = (Q * torch.randn(count, 1, n).sign()) @ Q.mH
        with without_rescues(), taking("lanes", "svdvals", "eigvalsh"):
            S = linalg.svdvals((Q * scales[..., None]).to(dtype))
            L = linalg.eigvalsh((reflections * scales[..., None]).to(dtype))
        for values in (S, L.abs()):
            self.assertLess((values / scales - 1).abs().max(), 60 * n * eps(S))

    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("route", ROUTES)
    @parametrize("uplo", "LU")
    def test_small_eigenvalues_are_right_to_their_own_size(self, device, dtype, route, uplo):
        for n in (2, 3, 4, 6, 12):
            # At 7 decades MKL's own iteration loses some, whatever the order of the rows.
            C, scales = covariances(90, n, dtype, decades=7 if route == "lanes" else 4)
            with taking(route, "eigh", "eigvalsh"):
                L, V = linalg.eigh(C * scales, uplo)
                alone = linalg.eigvalsh(C * scales, uplo)
            # The largest eigenvalue of the inverse is easy to get right.
            with policy("stock"):
                inverse = linalg.inv(wide(C)) / wide(scales)
                values, vectors = linalg.eigh(inverse)
            for smallest in (L[:, 0], alone[:, 0]):
                error = (smallest * values[:, -1] - 1).abs()
                self.assertLess(error.quantile(0.8), 2000 * eps(L), n)
            along = (wide(V[..., 0]).conj() * vectors[..., -1]).sum(-1).abs()
            self.assertGreater(along.quantile(0.1), 0.999, n)

    @onlyCPU
    @dtypes(*DTYPES)
    def test_signs_are_the_same_on_every_route(self, device, dtype):
        for m, n in ((2, 2), (3, 3), (5, 5), (10, 10), (20, 20), (4, 3), (3, 5), (40, 3), (30, 9)):
            A = torch.randn(24, m, n, dtype=dtype)
            functions = {singular_vectors: "svd"}
            if m == n:
                functions |= {eigenvectors: "eigh", lambda A: eigenvectors(A, "U"): "eigh"}
            for function, op in functions.items():
                alone = torch.stack([function(matrix) for matrix in A])
                for route in ROUTES:
                    with taking(route, op):
                        self.assertTrue(agree(function(A), alone).all(), (op, route, m, n))

    @onlyCPU
    @parametrize("route", ROUTES)
    def test_signs_of_structured_matrices_and_of_ex(self, device, route):
        for family, n in (("toeplitz", 7), ("toeplitz", 20), ("covariance_of_mixed_units", 12)):
            A = draw(family, Draw(20, n, n, torch.float64))
            with taking(route, "eigh", "svd"):
                V, U = eigh_ex(A)[1], svd_ex(A)[0]
            self.assertTrue(agree(V, torch.stack([linalg.eigh(x)[1] for x in A])).all())
            self.assertTrue(agree(U, torch.stack([linalg.svd(x)[0] for x in A])).all())

    @onlyCPU
    @dtypes(*DTYPES[:2])
    def test_the_normal_of_a_plane_has_one_sign(self, device, dtype):
        points = (torch.randn(50, 200, 2).double() @ torch.randn(50, 2, 3).double()).to(dtype)
        normals = []
        for route in ROUTES:
            with taking(route, "svd"):
                normals.append(linalg.svd(points, full_matrices=False).Vh.mT)
        self.assertTrue(agree(*normals).all())

    @onlyCPU
    @dtypes(*DTYPES)
    def test_small_matrices_have_lapacks_signs(self, device, dtype):
        shapes = [(1, 1), (2, 2), (3, 3), (4, 4), (6, 1), (3, 2), (5, 3), (150, 3)]
        if torch.finfo(dtype).bits == 64:
            shapes += [(5, 5), (8, 8), (150, 4), (16, 8)]
        cases = [(singular_vectors, "svd", torch.randn(500, *s, dtype=dtype)) for s in shapes]
        if not dtype.is_complex:
            cases.append((eigenvectors, "eigh", torch.randn(500, 2, 2, dtype=dtype)))
            cases.append((eigenvectors, "eigh", torch.randint(-2, 3, (500, 2, 2)).to(dtype)))
        for function, op, A in cases:
            with policy("stock"):
                expected = function(A)
            with taking("lanes", op):
                share = agree(function(A), expected).double().mean()
            self.assertGreater(share, 0.98, (op, A.shape))

    @onlyCPU
    @parametrize("shape", ((3, 3), (4, 3), (3, 7), (12, 12), (50, 10)))
    def test_a_positive_matrix_has_negative_first_vectors_as_in_lapack(self, device, shape):
        with taking("lanes", "svd"):
            self.assertTrue((singular_vectors(0.5 + torch.rand(20, *shape))[..., 0] < 0).all())

    @onlyCPU
    @parametrize("route", ROUTES)
    @parametrize("shape", ((3, 3), (4, 3), (3, 7), (12, 12)))
    def test_the_vectors_of_a_falling_diagonal_are_the_axes(self, device, route, shape):
        A = (torch.eye(*shape) / torch.arange(1, shape[1] + 1)).repeat(4, 1, 1)
        with taking(route, "svd"):
            U, _, Vh = linalg.svd(A)
        self.assertEqual((U[0], Vh[0]), (torch.eye(shape[0]), torch.eye(shape[1])))

    @onlyCPU
    @dtypes(torch.float32, torch.complex128)
    def test_a_lane_that_does_not_converge_goes_to_lapack(self, device, dtype):
        A = torch.randn(2, 3, 10, 10, dtype=dtype)
        A[0, 1] = torch.arange(10.0).diag()  # This one needs no sweep.
        broken = A.clone()
        broken[1, 2, 4, 4] = math.nan
        for op, count, function in (
            ("eigh", 5, lambda: linalg.eigh(A, "U")),
            ("eigh", 4, lambda: eigh_ex(broken)),
            ("eigvalsh", 5, lambda: linalg.eigvalsh(A)),
            ("svd", 5, lambda: linalg.svd(A[..., :9, :], full_matrices=False)),
            ("svd", 4, lambda: svd_ex(broken)),
            ("svdvals", 5, lambda: linalg.svdvals(A)),
            ("lstsq", 5, lambda: linalg.lstsq(A, A[..., :2], driver="gelsd")),
        ):
            with taking("lanes", op):
                with without_rescues():
                    expected = function()
                before = rescues()
                with sweep_limit(0):
                    results = function()
            self.assertEqual(rescues() - before, count, op)
            self.assertEqual(results, expected, atol=2000 * eps(A), rtol=0)


instantiate_device_type_tests(TestSpectra, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
