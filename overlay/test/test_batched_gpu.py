# Owner(s): ["module: linear algebra"]
"""The numerical contract, at the sizes that the GPU's kernels take.

Matrices are made and judged on the CPU, whose own lanes are held to the same contract. This file
needs no package but torch and NumPy, so that it runs on a GPU machine without a network.
"""

import importlib.util
import itertools
import math
import sys
import types
import unittest

# torch's test harness imports expecttest, of which these tests use nothing.
if "expecttest" not in sys.modules and not importlib.util.find_spec("expecttest"):
    sys.modules["expecttest"] = types.ModuleType("expecttest")
    sys.modules["expecttest"].TestCase = unittest.TestCase

import torch
from torch import linalg
from torch.testing import assert_close
from torch.testing._internal.common_device_type import (
    deviceCountAtLeast,
    dtypes,
    instantiate_device_type_tests,
    onlyCUDA,
)
from torch.testing._internal.common_utils import TestCase, run_tests

from batched_linalg_utils import (
    DTYPES,
    as_tuple,
    assert_accurate,
    bits,
    check_recomputed_signs,
    full_rank_matrices,
    inverse_ratio,
    lu_ratio,
    matrices_of_any_rank,
    orthogonality_ratio,
    policy,
    positive_definite,
    product_ratio,
    routes_of,
    solve_ratio,
    taking,
    wide,
)

# Each size that has code of its own, and the edges of the teams' sizes.
SIZES = (*range(1, 10), 16, 17, 32)
SHAPES = (*zip(SIZES, SIZES, strict=True), (1, 5), (7, 2), (3, 8), (16, 9), (5, 16), (32, 3))
SHAPES += ((18, 32),)


def run(device, op, function, *arguments, **keywords):
    with taking("lanes", op):
        results = as_tuple(function(*(x.to(device) for x in arguments), **keywords))
    results = [x.cpu() for x in results]
    return results if results[1:] else results[0]


def reference(function, *arguments, **keywords):
    with policy("stock"):
        return function(*arguments, **keywords)


def sides_for(A, scale, count):
    return (torch.randn(len(A), A.size(-2), count, dtype=A.dtype) * scale).to(A.dtype)


class GpuTestCase(TestCase):
    def setUp(self):
        super().setUp()
        torch.manual_seed(0)
        switch = torch.ops.batched_linalg.set_unproven_gpu_routes
        self.addCleanup(switch, switch(True))


class TestContract(GpuTestCase):
    @dtypes(*DTYPES)
    def test_lu(self, device, dtype):
        for m, n in SHAPES:
            A, scale = reference(full_rank_matrices, m, n, dtype)
            assert_accurate(lu_ratio(A, *run(device, "lu", linalg.lu, A), scale), (m, n))
            A = torch.randn(5, m, n, dtype=dtype)
            LU, pivots, info = run(device, "lu_factor", linalg.lu_factor_ex, A)
            assert_close(pivots, reference(linalg.lu_factor, A).pivots)
            self.assertFalse(info.any())
            assert_accurate(lu_ratio(A, *torch.lu_unpack(LU, pivots)), (m, n))
            A = A / (2 * max(m, n)) + 2 * torch.eye(m, n)
            assert_accurate(lu_ratio(A, *run(device, "lu", linalg.lu, A, pivot=False)), (m, n))

    @dtypes(*DTYPES)
    def test_solvers(self, device, dtype):
        for n in SIZES:
            A, scale = reference(full_rank_matrices, n, n, dtype)
            B = sides_for(A, scale, n)
            for M in (A, A.mT):
                X = run(device, "solve", linalg.solve_ex, M, B)[0]
                assert_accurate(solve_ratio(M, X, B, scale), n)
                assert_accurate(inverse_ratio(M, run(device, "inv", linalg.inv_ex, M)[0], scale), n)
            factors = run(device, "lu_factor", linalg.lu_factor_ex, A)[:2]
            for M, adjoint in ((A, False), (A.mH, True)):
                X = run(device, "lu_solve", linalg.lu_solve, *factors, B, adjoint=adjoint)
                assert_accurate(solve_ratio(M, X, B, scale), n)
                X = run(
                    device, "lu_solve", linalg.lu_solve, *factors, B.mT, adjoint=adjoint, left=False
                )
                assert_accurate(solve_ratio(M.mT, X.mT, B, scale), n)

    @dtypes(*DTYPES)
    def test_determinants(self, device, dtype):
        for n in SIZES:
            A = torch.randn(5, n, n, dtype=dtype) / (2 * n) + torch.eye(n)[torch.randperm(n)]
            assert_close(run(device, "det", linalg.det, A), reference(linalg.det, A))
            A = A * torch.finfo(dtype).max ** 0.75
            assert_close(run(device, "slogdet", linalg.slogdet, A), [*reference(linalg.slogdet, A)])

    @dtypes(*DTYPES)
    def test_info(self, device, dtype):
        for n in (4, 8, 17):
            A = torch.eye(n, dtype=dtype).repeat(n + 1, 1, 1)
            A[range(1, n + 1), range(n), range(n)] = A[1:, -1, -1] = 0
            for op in ("lu_factor", "inv", "cholesky"):
                info = run(device, op, getattr(linalg, f"{op}_ex"), A)[-1]
                self.assertEqual(info.tolist(), list(range(n + 1)))

    @dtypes(*DTYPES)
    def test_cholesky_and_triangles(self, device, dtype):
        for n in SIZES:
            A, scale = reference(positive_definite, n, dtype)
            B = sides_for(A, scale, n)
            for upper in (False, True):
                F = run(device, "cholesky", linalg.cholesky, A, upper=upper)
                L = wide(F.mH if upper else F)
                assert_accurate(product_ratio(A, L @ (L.mH / scale), scale), n)
                X = run(device, "cholesky_solve", torch.cholesky_solve, B, F, upper=upper)
                assert_accurate(solve_ratio(A, X, B, scale), n)
                X = run(device, "cholesky_inverse", torch.cholesky_inverse, F, upper=upper)
                assert_accurate(inverse_ratio(A, X, scale), n)
                C = sides_for(F, scale.sqrt(), n)
                X = run(device, "solve_triangular", linalg.solve_triangular, F, C, upper=upper)
                assert_accurate(solve_ratio(F, X, C, scale.sqrt()), n)

    @dtypes(*DTYPES)
    def test_qr(self, device, dtype):
        for m, n in SHAPES:
            A, scale = reference(matrices_of_any_rank, m, n, dtype, count=1)
            for mode in ("reduced", "complete"):
                Q, R = run(device, "qr", linalg.qr, A, mode=mode)
                assert_accurate(product_ratio(A, wide(Q) @ (wide(R) / scale), scale), (m, n))
                assert_accurate(orthogonality_ratio(Q), (m, n))
            H, tau = run(device, "geqrf", torch.geqrf, A)
            assert_close(H.triu(), R, atol=0, rtol=0)
            k = min(m, n)
            product = run(
                device, "householder_product", linalg.householder_product, H[..., :k], tau
            )
            assert_close(product, Q[..., :k])
            assert_close(run(device, "ormqr", torch.ormqr, H, tau, Q * 0 + torch.eye(m)), Q)

    @dtypes(*DTYPES)
    def test_eigh_and_svd(self, device, dtype):
        for m, n in (shape for shape in SHAPES if max(shape) <= 16):
            A, scale = reference(matrices_of_any_rank, m, n, dtype, count=1)
            U, S, Vh = run(device, "svd", linalg.svd, A, full_matrices=False)
            product = (wide(U) * (S[:, None] / scale)) @ wide(Vh)
            assert_accurate(product_ratio(A, product, scale) / 2, (m, n))
            assert_accurate(orthogonality_ratio(U) / 2, (m, n))
            assert_accurate(orthogonality_ratio(Vh.mH) / 2, (m, n))
            assert_close(run(device, "svdvals", linalg.svdvals, A), S, atol=0, rtol=0)
            if m == n:
                A = A + A.mH
                L, V = run(device, "eigh", linalg.eigh, A, UPLO="UL"[n % 2])
                product = (wide(V) * (L[:, None] / scale)) @ wide(V).mH
                assert_accurate(product_ratio(A, product, scale) / 2, n)
                assert_accurate(orthogonality_ratio(V) / 2, n)

    def test_neighbours_and_strides_do_not_matter(self, device):
        for n in (3, 8, 12):
            A = torch.randn(140, n, n)
            A = A @ A.mT + torch.eye(n)
            order = torch.randperm(140)
            others = torch.full((2, 140, n + 1, 2 * n), math.nan, device=device)
            others = others[..., 1:, ::2].transpose(0, 1)
            others[:, 0] = A[order].to(device)
            for op in ("lu_factor_ex", "cholesky_ex", "qr"):
                call = (op.removesuffix("_ex"), getattr(linalg, op))
                for first, second in zip(
                    run(device, *call, A), run(device, *call, others), strict=True
                ):
                    assert_close(bits(first[order]), bits(second[:, 0]))

    def test_the_size_of_the_batch_does_not_matter(self, device):
        """It decides how many threads share a matrix."""
        for n in (3, 8, 20):
            A = torch.randn(3000, n, n)
            A = A @ A.mT + torch.eye(n)
            for op in ("inv_ex", "cholesky_ex", "qr"):
                call = (op.removesuffix("_ex"), getattr(linalg, op))
                whole, few = run(device, *call, A), run(device, *call, A[-2:])
                assert_close(bits(whole[0][-2:]), bits(few[0]))

    def test_more_matrices_than_16_bits_count(self, device):
        A = torch.randn(70001, 2, 2) / 8 + torch.eye(2)
        assert_accurate(inverse_ratio(A, run(device, "inv", linalg.inv, A)))


class TestOnCuda(GpuTestCase):
    def matrices(self, device):
        return torch.randn(1000, 4, 4, device=device) / 8 + 2 * torch.eye(4, device=device)

    def assert_left_to_stock(self, device):
        with self.assertRaisesRegex(AssertionError, "did not take"), taking("lanes", "inv"):
            linalg.inv(self.matrices(device))

    @onlyCUDA
    def test_only_rocm_needs_the_switch(self, device):
        torch.ops.batched_linalg.set_unproven_gpu_routes(False)
        if torch.version.hip:
            self.assert_left_to_stock(device)
        else:
            self.assertEqual(routes_of(linalg.inv, self.matrices(device))[1], ["lanes"])

    @onlyCUDA
    def test_a_preferred_library_is_respected(self, device):
        prefer = torch.backends.cuda.preferred_linalg_library
        self.addCleanup(prefer, prefer())
        prefer("cusolver")
        self.assert_left_to_stock(device)

    @onlyCUDA
    def test_ex_ops_can_be_captured(self, device):
        A = self.matrices(device)

        # Capture fails on another stream than the current one, and on a wait for the device.
        def call():
            ops = (linalg.lu_factor_ex, linalg.inv_ex, linalg.cholesky_ex, linalg.qr)
            return [*(op(A) for op in ops), linalg.solve_ex(A, A)]

        graph = torch.cuda.CUDAGraph()
        with taking("lanes", "lu_factor", "inv", "cholesky", "qr", "solve"):
            call()
            with torch.cuda.graph(graph):
                results = call()
            A *= 3
            graph.replay()
            assert_close(results, call(), atol=0, rtol=0)

    @onlyCUDA
    def test_recomputed_eigenvectors_keep_their_signs(self, device):
        # A GPU's backward pass runs in another thread than the one that sets the policy.
        check_recomputed_signs(self, self.matrices(device).double())

    @onlyCUDA
    @dtypes(torch.complex128)
    def test_gradient_of_det_beyond_the_kernel(self, device, dtype):
        def gradient(A):
            det = linalg.det(A)
            return torch.autograd.grad(det, A, det.detach() + 1j)[0]

        for n, rank in ((32, 32), (40, 40), (40, 39)):
            A = torch.randn(20, n, n, dtype=dtype) / n + torch.eye(n)
            A[0, rank:] = 0
            expected, A = gradient(A.requires_grad_()), A.detach().to(device).requires_grad_()
            self.assertEqual(gradient(A), expected)
        with policy("lanes"):
            A = A[1:, :32, :32].detach().requires_grad_()
            expected, graph = gradient(A), torch.cuda.CUDAGraph()
            A = A.detach().requires_grad_()
            with torch.cuda.graph(graph):
                result = gradient(A)
        graph.replay()
        self.assertEqual(result, expected)

    @onlyCUDA
    @dtypes(torch.float64, torch.complex128)
    def test_gradients_from_the_librarys_factors(self, device, dtype):
        def gradient(A):
            loss = linalg.det(A.requires_grad_()).real + linalg.slogdet(A).logabsdet
            return torch.autograd.grad(loss.sum(), A)[0]

        # So large a batch is left to cuBLAS, but its gradients are not.
        A = (torch.randn(4100, 20, 20, dtype=dtype) / 20 + torch.eye(20)).roll(3, 1)
        for M in (A, A.mT):
            self.assertEqual(routes_of(linalg.det, M.to(device))[1][0], "stock")
            self.assertEqual(gradient(M.to(device)), reference(gradient, M.clone()))

    @onlyCUDA
    def test_only_eigh_of_nan_raises(self, device):
        for n, bad in itertools.product((2, 3), (math.nan, math.inf)):
            A = self.matrices(device)[:, :n, :n]
            A[5, 1, 0] = bad
            is_bad = torch.arange(len(A)) == 5
            S = run(device, "svdvals", linalg.svdvals, A)
            self.assertEqual(S.isnan().all(1), is_bad)
            if math.isnan(bad):
                self.assertRaisesRegex(linalg.LinAlgError, "element 5", linalg.eigvalsh, A)
            else:
                self.assertEqual(run(device, "eigvalsh", linalg.eigvalsh, A).isnan().all(1), is_bad)

    @onlyCUDA
    def test_offsets_beyond_32_bits(self, device):
        if torch.cuda.mem_get_info()[0] < 10 * 2**30:
            self.skipTest("needs 10 GB")
        A, step = self.matrices(device)[:17], 2**27 + 5
        spread = torch.empty_strided(A.shape, (step, 4, 1), device=device).copy_(A)
        assert_close(
            run(device, "inv", linalg.inv, spread.mT), run(device, "inv", linalg.inv, A.mT)
        )

    @onlyCUDA
    @deviceCountAtLeast(2)
    def test_another_device_than_the_current(self, devices):
        A = self.matrices(devices[0])
        with taking("lanes", "inv"):
            assert_close(linalg.inv(A.to(devices[1])), linalg.inv(A))


instantiate_device_type_tests(TestContract, globals(), only_for=("cpu", "cuda"))
instantiate_device_type_tests(TestOnCuda, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
