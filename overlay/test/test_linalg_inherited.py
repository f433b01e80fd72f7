# Owner(s): ["module: linear algebra"]
"""What torch.linalg promised before the batched routes still holds through them."""

import functools
import itertools
import math
from functools import partial

import torch
from torch import linalg
from torch.autograd import gradcheck, gradgradcheck
from torch.profiler import ProfilerActivity, profile
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
    onlyCUDA,
    skipCUDAIfNoMagma,
)
from torch.testing._internal.common_utils import TestCase, run_tests
from torch.utils.flop_counter import FlopCounterMode

from batched_linalg_utils import (
    DOUBLES,
    DRIVERS,
    DTYPES,
    ROUTES,
    as_tuple,
    assert_accurate,
    full_rank_matrices,
    largest_allocation,
    lu_ratio,
    norm,
    orthogonality_ratio,
    policy,
    product_ratio,
    solve_ratio,
    taking,
    wide,
    with_singular_values,
)

try:
    from torch.linalg import eigh_ex, svd_ex
except ImportError:  # A stock torch, with the kernels loaded into it.
    from aten_overlay import eigh_ex, svd_ex


def through(*ops):
    """On the CPU, each op must take lanes. On a GPU, runs with unproven routes off, then on."""

    def decorate(test):
        @functools.wraps(test)
        def run(self, *args, **kwargs):
            if self.device_type == "cpu":
                with taking("lanes", *ops):
                    test(self, *args, **kwargs)
                return
            switch = torch.ops.batched_linalg.set_unproven_gpu_routes
            self.addCleanup(switch, switch(False))
            test(self, *args, **kwargs)
            switch(True)
            test(self, *args, **kwargs)

        return run

    return decorate


def dominant(*shape, dtype, device):
    A = torch.randn(shape, dtype=dtype) / (2 * max(*shape[-2:], 1)) + 2 * torch.eye(*shape[-2:])
    return A.to(device)


def on_cpu(tensors):
    return [x.cpu() for x in tensors]


class TestInherited(TestCase):
    @dtypes(*DTYPES)
    @through("lu_factor")
    def test_lu_factor_of_square_batches(self, device, dtype):
        # On ROCm without the switch, these shapes reach lu_factor_batched_cublas.
        for n in (1, 5, 16):
            A, scale = full_rank_matrices(n, n, dtype)
            LU, pivots, _ = on_cpu(linalg.lu_factor_ex(A.to(device)))
            assert_accurate(lu_ratio(A, *torch.lu_unpack(LU, pivots), scale), n)
            A = dominant(6, n, n, dtype=dtype, device="cpu")
            LU, pivots = on_cpu(linalg.lu_factor(A.to(device), pivot=False))
            self.assertEqual(pivots.tolist(), [list(range(1, n + 1))] * 6)
            assert_accurate(lu_ratio(A, *torch.lu_unpack(LU, pivots)), n)

    @dtypes(*DTYPES)
    @through("lu_factor")
    def test_pivots_are_valid_after_a_failure(self, device, dtype):
        for m, n in ((1, 1), (4, 4), (7, 3), (3, 7), (20, 20)):
            A = torch.ones(3, m, n, dtype=dtype, device=device)
            A[0] = A[1, :, 0] = A[2, :, min(m, n) - 1] = 0
            k = min(m, n)
            outs = (A.new_empty(0), *(A.new_full(s, -1, dtype=torch.int32) for s in ((3, k), (3,))))
            LU, pivots, info = on_cpu(linalg.lu_factor_ex(A, out=outs))
            self.assertEqual(info.tolist(), [1, 1, min(k, 2)])
            self.assertTrue(((pivots > torch.arange(k)) & (pivots <= m)).all())
            assert_accurate(lu_ratio(A.cpu(), *torch.lu_unpack(LU, pivots)), (m, n))

    @dtypes(*DTYPES)
    @through("inv")
    def test_inv_names_the_singular_matrix(self, device, dtype):
        # The largest is too large for lanes, and for a GPU's batched getrf.
        for n in (12, 64, 520):
            A = torch.eye(n, dtype=dtype, device=device).repeat(2, 2, 1, 1)
            A[1, :, 10, 10] = 0
            with self.assertRaisesRegex(linalg.LinAlgError, r"element 2\).* element 11 is zero"):
                linalg.inv(A)

    @dtypes(*DTYPES)
    @through("qr", "geqrf", "householder_product", "ormqr")
    def test_the_qr_family_agrees_on_batches(self, device, dtype):
        for m, n in ((5, 5), (7, 3), (3, 7)):
            A = torch.randn(2, 9, m, n, dtype=dtype)
            reflectors, tau = torch.geqrf(A.to(device))
            R = reflectors.triu()
            Q = linalg.householder_product(reflectors[..., :m], tau)
            for q, r in (on_cpu((Q, R[..., : min(m, n), :])), on_cpu(linalg.qr(A.to(device)))):
                assert_accurate(product_ratio(A, wide(q) @ wide(r)), (m, n))
                assert_accurate(orthogonality_ratio(q), (m, n))
            product = torch.ormqr(reflectors, tau, R).cpu()
            assert_accurate(product_ratio(A, wide(product)), (m, n))

    @dtypes(*DOUBLES)
    @through("householder_product")
    def test_orgqr_is_householder_product_with_its_derivatives(self, device, dtype):
        reflectors, tau = torch.geqrf(torch.randn(3, 5, 3, dtype=dtype, device=device))
        Q = linalg.householder_product(reflectors, tau)
        self.assertEqual(torch.orgqr(reflectors, tau), Q, atol=0, rtol=0)
        self.assertEqual(torch.orgqr(reflectors, tau, out=Q.new_empty(0)), Q, atol=0, rtol=0)
        inputs = (reflectors.requires_grad_(), tau.requires_grad_())
        self.assertTrue(gradcheck(torch.orgqr, inputs, check_forward_ad=True, fast_mode=True))
        self.assertTrue(gradgradcheck(torch.orgqr, inputs, fast_mode=True))

    @dtypes(*DTYPES)
    @through("solve_triangular")
    def test_triangular_solve_on_each_side_of_the_size_rules(self, device, dtype):
        # A GPU loops over up to 8 matrices of 64 rows or more, and gives MAGMA those above 512.
        for batch, n in ((8, 63), (8, 64), (9, 64), (9, 513)):
            A = dominant(batch, n, n, dtype=dtype, device=device)
            B = torch.randn(batch, n, 2, dtype=dtype, device=device)
            upper = linalg.solve_triangular(A, B, upper=True)
            lower = torch.triangular_solve(B, A, upper=False).solution
            for triangle, X in ((A.triu(), upper), (A.tril(), lower)):
                assert_accurate(solve_ratio(*on_cpu((triangle, X, B))), (batch, n))

    @dtypes(torch.float64)
    def test_solve_factors_a_broadcast_matrix_once(self, device, dtype):
        A = dominant(2, 1, 24, 24, dtype=dtype, device=device)
        B = torch.randn(2, 100, 24, 1, dtype=dtype, device=device)
        # On the CPU, so is one that the caller has expanded.
        for matrix in (A, A.expand(2, 100, 24, 24)) if self.device_type == "cpu" else (A,):
            with (
                taking("lapack", *["lu_factor"] * (self.device_type == "cpu")),
                profile(activities=[ProfilerActivity.CPU], record_shapes=True) as run,
            ):
                X = linalg.solve(matrix, B)
            calls = [event for event in run.events() if event.name == "aten::linalg_lu_factor_ex"]
            self.assertEqual([math.prod(call.input_shapes[0][:-2]) for call in calls], [2])
            assert_accurate(solve_ratio(*on_cpu((A, X, B))))

    @onlyCPU
    @dtypes(torch.float32, torch.complex128)
    def test_lstsq_broadcasts_without_copies(self, device, dtype):
        A = dominant(2, 1, 32, 24, dtype=dtype, device=device)
        X = torch.randn(2, 100, 24, 1, dtype=dtype)
        B = A @ X
        for driver in DRIVERS:
            solve = partial(linalg.lstsq, A, B, driver=driver)
            with taking("lanes", "lstsq"):
                self.assertEqual(solve().solution, X)
            for name in ("auto", *ROUTES):
                with policy(name):
                    self.assertLess(largest_allocation(solve), 100 * A.nbytes / 4, (driver, name))

    @onlyCPU
    @dtypes(*DTYPES)
    def test_lstsq_of_empty_input(self, device, dtype):
        # LAPACK rejects a workspace of size 0, which its own query may return for these.
        shapes = ((0, 3, 2, 1), (20, 0, 2, 1), (20, 3, 0, 1), (20, 3, 2, 0), (20, 0, 0, 0))
        for (batch, m, n, k), driver, route in itertools.product(shapes, DRIVERS, ROUTES):
            A, B = torch.randn(batch, m, n, dtype=dtype), torch.randn(batch, m, k, dtype=dtype)
            with policy(route):
                X, _, rank, values = linalg.lstsq(A, B, driver=driver)
            self.assertEqual(X, torch.zeros(batch, n, k, dtype=dtype))
            if driver in ("gelsd", "gelss") and A.numel():
                self.assertEqual(rank.tolist(), [n] * batch)
                self.assertEqual(values, linalg.svdvals(A))

    @dtypes(*DOUBLES)
    @through()
    def test_pinv_is_differentiable_on_empty_input(self, device, dtype):
        for shape in ((0, 0), (0, 3), (3, 0), (0, 3, 2), (4, 0, 0), (4, 2, 0)):
            A = torch.empty(shape, dtype=dtype, device=device, requires_grad=True)
            X = linalg.pinv(A)
            self.assertEqual(X.shape, A.mT.shape)
            self.assertEqual(torch.autograd.grad(X, A, torch.ones_like(X))[0].shape, shape)
            self.assertEqual(torch.func.jvp(linalg.pinv, (A,), (A,))[1].shape, X.shape)

    @skipCUDAIfNoMagma
    @dtypes(*DOUBLES)
    @through("solve")
    def test_eig_backward(self, device, dtype):
        def invariants(A):
            L, V = linalg.eig(A)
            return L, V.abs()

        # Eigenvalues far apart, among them a conjugate pair if A is real.
        apart = torch.tensor([[0.0, -2, 0], [2, 0, 0], [0, 0, 3]])
        A = (apart + torch.randn(4, 3, 3, dtype=dtype) / 5).to(device).requires_grad_()
        self.assertTrue(gradcheck(invariants, A, check_forward_ad=True, fast_mode=True))

    @dtypes(torch.float64)
    @through("bmm")
    def test_multi_dot_takes_the_cheapest_order(self, device, dtype):
        make = partial(torch.randn, dtype=dtype, device=device)
        # Only batches can take lanes. The best order here is (A B) (C D).
        for batch in ((), (20,)):
            A, B, C, D = (make(*batch, m, n) for m, n in itertools.pairwise((8, 9, 1, 7, 6)))
            with FlopCounterMode(display=False) as counter:
                linalg.multi_dot([A, B, C, D])
            self.assertEqual(counter.get_total_flops(), 2 * math.prod(batch) * (72 + 42 + 48))
            x, y = make(8), make(6)
            expected = x @ (A @ B @ C @ D) @ y
            self.assertEqual(linalg.multi_dot([x, A, B, C, D, y]), expected)
            self.assertEqual(linalg.multi_dot([x, A, B, C, D, y], out=x.new_empty(0)), expected)

    @dtypes(*DTYPES)
    def test_bmm_leaves_a_batch_of_one_to_stock(self, device, dtype):
        for n in (1, 4, 16, 40):
            A, B = torch.randn(2, 1, n, n, dtype=dtype, device=device)
            before = torch.ops.batched_linalg.route_counts()["bmm.lanes"]
            with policy("auto"):
                C = torch.bmm(A, B)
            self.assertEqual(torch.ops.batched_linalg.route_counts()["bmm.lanes"], before)
            # On a GPU both are the same call of gemm.
            exact = {"atol": 0, "rtol": 0} if self.device_type == "cuda" else {}
            self.assertEqual(C[0], torch.mm(A[0], B[0]), **exact)

    @onlyCUDA
    @dtypes(torch.float32, torch.complex64)
    @through()
    def test_allowing_tf32_changes_nothing(self, device, dtype):
        def gradient(function, A):
            result = function(A.requires_grad_())
            return torch.autograd.grad(result, A, result.detach())

        forward = [linalg.pinv, lambda A: linalg.solve(A, A.mT)]
        forward += [linalg.det, lambda A: linalg.householder_product(A / 2, A[:, 0] / 2)]
        functions = [*forward, linalg.inv, *(partial(gradient, f) for f in forward)]
        matmul = torch.backends.cuda.matmul
        self.addCleanup(setattr, matmul, "allow_tf32", matmul.allow_tf32)
        for n, function in itertools.product((8, 48), functions):
            A, results = dominant(40, n, n, dtype=dtype, device=device) / 2, []
            for allowed in (False, True):
                matmul.allow_tf32 = allowed
                results.append(function(A.clone()))
            self.assertEqual(*results, atol=0, rtol=0)

    def check_with_out(self, function, A, check):
        results = as_tuple(function(A))
        check(*on_cpu(results))
        for make in (lambda x: x.new_empty(0), lambda x: x.new_full(x.shape, math.nan)):
            outs = tuple(map(make, results))
            function(A, out=outs if outs[1:] else outs[0])
            check(*on_cpu(outs))

    @dtypes(torch.complex64, torch.complex128)
    @through("svd")
    def test_complex_svd_returns_v(self, device, dtype):
        A = torch.randn(20, 5, 3, dtype=dtype)

        def check(U, S, V):
            assert_accurate(product_ratio(A, (wide(U) * S[:, None]) @ wide(V).mH) / 2)

        self.check_with_out(torch.svd, A.to(device), check)
        reduced = partial(linalg.svd, full_matrices=False)
        self.check_with_out(reduced, A.to(device), lambda U, S, Vh: check(U, S, Vh.mH))

    @dtypes(torch.complex64, torch.complex128)
    @through("slogdet")
    def test_complex_slogdet(self, device, dtype):
        # Reversing the three rows of a triangular matrix negates its determinant.
        T = dominant(20, 3, 3, dtype=dtype, device="cpu").triu()
        T *= torch.randn(20, 3, 1, dtype=dtype).sgn()
        det = -T.diagonal(0, -2, -1).prod(-1)

        def check(sign, logabsdet):
            self.assertEqual((sign, logabsdet), (det.sgn(), det.abs().log()))

        self.check_with_out(linalg.slogdet, T.flip(-2).to(device), check)

    @dtypes(*DTYPES)
    @through("eigh")
    def test_hermitian_pinv_with_a_tensor_rcond(self, device, dtype):
        Q = with_singular_values(1, 3, 4, 4, wide(torch.empty(0, dtype=dtype)).dtype)
        values = torch.tensor([-8.0, 4, -2, 1], dtype=torch.float64)
        rcond = torch.tensor([0.1, 0.2, 0.7])
        kept = values.abs() > 8 * rcond[:, None]
        expected = (Q * (kept / values)[:, None]) @ Q.mH

        def check(X):
            assert_accurate(product_ratio(X, expected) * norm(X) / (8 * norm(expected)))

        pinv = partial(linalg.pinv, rcond=rcond.to(device), hermitian=True)
        self.check_with_out(pinv, ((Q * values) @ Q.mH).to(device, dtype), check)

    @dtypes(*DTYPES)
    @through("inv")
    def test_inv_of_empty_and_other_batches(self, device, dtype):
        def check(A, X):
            self.assertEqual(A @ X, torch.eye(A.size(-1), dtype=dtype).expand_as(A))

        for shape in ((0, 0), (5, 0, 0), (0, 3, 3), (2, 0, 3, 3), (20, 3, 3)):
            A = dominant(*shape, dtype=dtype, device=device)
            self.check_with_out(linalg.inv, A, partial(check, A.cpu()))
            self.assertEqual(linalg.inv_ex(A).info.cpu(), torch.zeros(shape[:-2]).int())

    @dtypes(torch.float32, torch.complex128)
    @through("lu_factor", "solve", "inv", "det", "cholesky", "qr", "eigh", "svd", "bmm")
    def test_meta_tensors_give_the_shapes_and_dtypes(self, device, dtype):
        # lstsq and geqrf have no meta kernel.
        def pivots(A):
            return A.new_ones(A.shape[:-1], dtype=torch.int32)

        any_shape = (
            *(linalg.lu_factor_ex, partial(linalg.lu_factor_ex, pivot=False), linalg.lu),
            *(partial(linalg.qr, mode=mode) for mode in ("reduced", "complete", "r")),
            *(linalg.svd, linalg.svdvals, svd_ex, partial(svd_ex, full_matrices=False)),
            lambda A: linalg.multi_dot([A, A.mT, A.new_ones(A.size(-2))]),
            lambda A: torch.ormqr(A, A.diagonal(0, -2, -1), A),
        )
        square = (
            *(linalg.inv_ex, linalg.det, linalg.slogdet, linalg.cholesky_ex),
            *(linalg.eigh, linalg.eigvalsh, eigh_ex, torch.cholesky_inverse),
            lambda A: linalg.solve_ex(A, A[..., :2]),
            lambda A: linalg.solve(A, A[..., 0]),
            lambda A: linalg.lu_solve(A, pivots(A), A[..., :2]),
            lambda A: linalg.solve_triangular(A, A[..., :2], upper=True),
            lambda A: torch.cholesky_solve(A[..., :2], A),
            lambda A: linalg.householder_product(A, A[..., 0]),
        )
        for batch, (m, n) in itertools.product(((), (2, 9), (0,)), ((4, 4), (5, 3), (3, 5))):
            A = dominant(*batch, m, n, dtype=dtype, device=device)
            for i, function in enumerate(any_shape + square * (m == n)):
                real, meta = (
                    [(x.shape, x.dtype) for x in as_tuple(function(A.to(where)))]
                    for where in (device, "meta")
                )
                self.assertEqual(meta, real, f"function {i} of {A.shape}")


instantiate_device_type_tests(TestInherited, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
