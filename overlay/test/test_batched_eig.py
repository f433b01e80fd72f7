# Owner(s): ["module: linear algebra"]
"""eig and eigvals in lanes."""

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
from batched_linalg_layouts import check_layouts
from batched_linalg_utils import (
    DOUBLES,
    DTYPES,
    ROUTES,
    assert_accurate,
    assert_neighbours_do_not_matter,
    eps,
    norm,
    policy,
    rescues,
    taking,
    threads,
    wide,
    without_rescues,
)


def hard_matrices(n, dtype, count=4):
    A, eye = torch.randn(count, n, n, dtype=dtype), torch.eye(n, dtype=dtype)
    Q = linalg.qr(A).Q
    shift = eye.roll(1, 1).triu().expand_as(A) * (n > 1)
    companion = shift.mT.clone()
    companion[:, 0] = A[:, 0]
    grades = torch.logspace(0, 9, n)[torch.randperm(n)]
    order = torch.rand(count, n).argsort()
    return {
        "gaussian": A,
        "companion": companion,
        "defective": Q @ (shift + 3 * eye) @ Q.mH,
        "jordan": shift.mT - 2 * eye,
        "nilpotent": A.triu(1),
        "cycle": eye.roll(1, 0).expand_as(A),
        "permutation": eye[order],
        "rotation": Q,
        "skew": A - A.mH,
        "badly scaled": A * grades / grades[:, None],
        "sparse": A * (torch.rand(count, n, n) < 0.3),
        "ones": torch.ones_like(A),
        "zero": 0 * A,
    }


def residual_ratio(A, L, V):
    precision, A, L, V = eps(A), wide(A), wide(L), wide(V)
    scale = A.abs().amax((-2, -1), keepdim=True).clamp(min=1e-300)
    residual = (A / scale).to(V.dtype) @ V - V * (L[:, None] / scale)
    return norm(residual) / (A.size(-1) ** 1.5 * precision)


def distance(L, others):
    """The farthest that a value is from its nearest in the other set."""
    gaps = (wide(L)[..., None] - wide(others)[..., None, :]).abs()
    return gaps.amin(-1).amax(-1).maximum(gaps.amin(-2).amax(-1))


class TestEig(MovingTestCase):
    namespace, moved = linalg, ("eig", "eigvals")

    def assert_conventions(self, A, L, V):
        ones = torch.ones_like(L.real)
        self.assertEqual(linalg.vector_norm(V, dim=-2), ones)
        largest_real = (V.real.abs() * (V.imag == 0)).amax(-2)
        self.assertEqual(largest_real, V.abs().amax(-2))
        if A.is_complex():
            return
        first, second = L.imag > 0, L.imag < 0
        self.assertTrue(first.roll(1, -1).equal(second) and not second[:, 0].any())
        self.assertTrue(L[first].conj().equal(L[second]))
        self.assertTrue(V.mT[first].conj().equal(V.mT[second]))
        self.assertFalse(V.mT[L.imag == 0].imag.any())

    @dtypes(*DTYPES)
    def test_hard_matrices_at_odd_scales(self, device, dtype):
        for n, scale in itertools.product((1, 2, 3, 4, 5, 8, 13, 33), (1, 3e-21, 7e18)):
            kinds = hard_matrices(n, dtype)
            A = scale * torch.cat(list(kinds.values()))
            with taking("lanes", "eig", "eigvals"), without_rescues():
                (L, V), values = linalg.eig(A), linalg.eigvals(A)
            self.assertTrue(L.equal(values))
            self.assert_conventions(A, L, V)
            ratios = residual_ratio(A, L, V).view(len(kinds), -1)
            for name, ratio in zip(kinds, ratios, strict=True):
                assert_accurate(ratio, f"{name} {n} {scale}")

    @dtypes(torch.float32, torch.float64)
    def test_a_zero_diagonal_converges_at_a_large_scale(self, device, dtype):
        """Beside a zero, an entry is negligible only once it is near underflow."""
        for n, count in ((3, 4000), (4, 500), (5, 500)):
            A = torch.randn(count, n, n, dtype=dtype)
            A = (A - A.mT) * torch.finfo(dtype).max ** 0.3
            with taking("lanes", "eig", "eigvals"), without_rescues():
                (L, V), values = linalg.eig(A), linalg.eigvals(A)
            self.assertTrue(L.equal(values))
            assert_accurate(residual_ratio(A, L, V))

    @dtypes(*DTYPES)
    def test_balancing_keeps_the_values(self, device, dtype):
        for n in (2, 3, 7):
            Q = linalg.qr(torch.randn(50, n, n, dtype=dtype)).Q
            grades = 2.0 ** torch.randint(-25, 25, (50, n, 1))
            T = torch.randn(50, n, n, dtype=dtype).tril()
            order = torch.randperm(n)
            with taking("lanes", "eigvals"):
                gaps = distance(linalg.eigvals(Q * grades / grades.mT), linalg.eigvals(wide(Q)))
                self.assertLess(gaps.max(), 100 * n * eps(Q))
                exact = linalg.eigvals(T[:, order][:, :, order])
                self.assertFalse(distance(exact, T.diagonal(0, -2, -1)).any())

    @dtypes(*DOUBLES)
    def test_vectors_have_one_phase_on_every_route(self, device, dtype):
        for n in (2, 3, 6, 12):
            A = torch.randn(200, n, n, dtype=dtype)
            with taking("lanes", "eig"):
                L, V = linalg.eig(A)
            with threads(2), taking("lapack", "eig"):
                others, W = linalg.eig(A)
            nearest = (L[:, :, None] - others[:, None]).abs().argmin(-1)
            self.assertEqual(V, W.take_along_dim(nearest[:, None], -1), atol=1e-6, rtol=0)

    @dtypes(torch.float32, torch.float64)
    def test_small_real_matrices_are_as_on_stock(self, device, dtype):
        for rows in (
            [[1, 2], [3, 4]],
            [[2, 1], [1, 2]],
            [[0, -1], [1, 0]],
            [[1, 0], [2, 3]],
            [[3, 0], [0, 1]],
        ):
            A = torch.tensor(rows, dtype=dtype)
            with policy("stock"):
                expected = linalg.eig(A)
            with taking("lanes", "eig"):
                self.assertEqual(linalg.eig(A), expected)

    @dtypes(*DTYPES)
    def test_neighbours(self, device, dtype):
        A = torch.cat(list(hard_matrices(6, dtype, 23).values()))
        assert_neighbours_do_not_matter("eig", linalg.eig, A, bad=(0, 1e-20, 1e9))

    @dtypes(*DTYPES)
    def test_a_lane_that_does_not_converge_is_rescued(self, device, dtype):
        A = torch.randn(9, 5, 5, dtype=dtype)
        A[0] = A[0].triu()
        before, limit = rescues(), torch.ops.batched_linalg.set_sweep_limit(0)
        try:
            with taking("lanes", "eig"):
                L, V = linalg.eig(A)
        finally:
            torch.ops.batched_linalg.set_sweep_limit(limit)
        self.assertEqual(rescues() - before, 8)
        assert_accurate(residual_ratio(A, L, V))

    @dtypes(*DTYPES)
    @parametrize("route", ROUTES)
    def test_gradient_of_the_spectral_radius_at_rank_one(self, device, dtype, route):
        for n in (3, 5, 6, 8, 12, 20, 24):
            ones, shares = torch.ones(4, n, 1), torch.rand(4, n, 1) + 0.1
            factors = torch.tensor([1, 1 / n, 0.3, 1e-3]).view(4, 1, 1)
            integers = torch.randint(1, 4, (2, 4, n, 1))
            u = torch.cat([ones * factors, ones, integers[0]]).to(dtype)
            v = torch.cat([ones, shares / shares.sum(1, keepdim=True), integers[1]]).to(dtype)
            A = (u @ v.mT).requires_grad_()
            with taking(route, "eig"), without_rescues():
                (gradient,) = torch.autograd.grad(linalg.eigvals(A).abs().amax(-1).sum(), A)
            self.assertEqual(gradient, v @ u.mT / (v.mT @ u), atol=1000 * eps(A), rtol=0)

    @dtypes(*DTYPES)
    def test_a_repeated_value_that_is_not_zero(self, device, dtype):
        for n in (4, 8, 20):
            shares = torch.rand(30, 1, n, dtype=torch.float64).softmax(-1)
            A = (0.7 * shares + 0.3 * torch.eye(n)).to(dtype)
            with taking("lanes", "eig"), without_rescues():
                L, V = linalg.eig(A)
            assert_accurate(residual_ratio(A, L, V))
            self.assertLess(linalg.cond(V).max(), 1000)

    @dtypes(*DTYPES)
    def test_small_entries_are_not_taken_for_rounding_errors(self, device, dtype):
        tiny = eps(torch.empty(0, dtype=dtype)) / 64
        A = torch.tensor([[1, tiny], [-tiny, 1]], dtype=dtype)
        B = torch.block_diag(torch.tensor([[1, 2], [3, 4]]), tiny * A.new_tensor([[1, 1], [0, 2]]))
        with taking("lanes", "eig"):
            turns, (L, V) = linalg.eig(A).eigenvalues.imag, linalg.eig(B)
        self.assertEqual(turns.abs().tolist(), [tiny, tiny], atol=0, rtol=1e-5)
        self.assertEqual(B.to(V.dtype) @ V / L, V)

    @dtypes(torch.complex64, torch.complex128)
    def test_small_roots_beside_a_huge_one(self, device, dtype):
        huge = 1.25e17 if dtype == torch.complex128 else 1.25e9
        sizes = huge * (1 + torch.arange(20, dtype=torch.float64))
        A = torch.tensor([[0, 5, -12.5], [1, 0, 0], [0, 1, 0]], dtype=dtype).repeat(20, 1, 1)
        A[:, 0, 0] = sizes * torch.tensor([1, 1j, -1, 0.6 + 0.8j]).repeat(5)
        with taking("lanes", "eigvals"), without_rescues():
            small = linalg.eigvals(A).abs().sort().values[:, :2]
        self.assertEqual(
            wide(small), (12.5 / sizes).sqrt()[:, None].expand(20, 2), atol=0, rtol=1e-4
        )

    @onlyCPU
    @dtypes(torch.float64)
    def test_constant_matrices_converge_at_any_size_and_batch(self, device, dtype):
        """MKL gives up on these, on some processors."""
        for n, count in itertools.product((20, 25, 57), (1, 3)):
            A = torch.ones(count, n, n, dtype=dtype)
            A[1:2] += torch.arange(n).diag()
            for matrices in (A, torch.stack([torch.block_diag(x, torch.eye(50)) for x in A])):
                with policy("lapack"):
                    (L, V), values = linalg.eig(matrices), linalg.eigvals(matrices)
                assert_accurate(residual_ratio(matrices, L, V))
                self.assertLess(distance(L, values).max(), 1e-10)
                self.assertEqual(L[-1].abs().max().item(), n)

    def test_entries_that_are_not_finite_raise_as_on_stock(self, device):
        for bad in (math.nan, math.inf):
            A = torch.randn(40, 3, 3)
            A[17, 1, 2] = bad
            with taking("lanes", "eig"), self.assertRaisesRegex(RuntimeError, "infs or NaNs"):
                linalg.eig(A)

    @onlyCPU
    def test_layouts(self, device):
        def call(case):
            # The order of a triangular matrix's values is that of its diagonal.
            T = case.randn(case.n, case.n).triu(1) / 99 + torch.arange(case.n).diag()
            return (T,), {}

        check_layouts(self, "lanes", "eig", linalg.eig, call)
        check_layouts(self, "lanes", "eigvals", linalg.eigvals, call)


instantiate_device_type_tests(TestEig, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
