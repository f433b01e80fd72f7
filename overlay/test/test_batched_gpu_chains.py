# Owner(s): ["module: linear algebra"]
"""LDL, products, matrix_exp and the gradients, at the sizes that the GPU's kernels take."""

# This import comes first, since it readies torch's test harness for a bare machine.
from test_batched_gpu import GpuTestCase, reference, run  # isort: skip

import itertools
from functools import partial

import torch
from torch import linalg
from torch.testing import assert_close
from torch.testing._internal.common_device_type import dtypes, instantiate_device_type_tests
from torch.testing._internal.common_utils import parametrize, run_tests

from batched_linalg_utils import (
    DTYPES,
    assert_accurate,
    matrices_of_any_rank,
    solve_ratio,
    taking,
    wide,
)

SIZES = (1, 2, 3, 5, 8, 16, 32)
# Each takes a positive definite matrix and right-hand sides.
STEPS = {
    "solve": linalg.solve,
    "solve_triangular": partial(linalg.solve_triangular, upper=True),
    "cholesky_solve": lambda A, B: torch.cholesky_solve(B, A),
    "inv": lambda A, B: linalg.inv(A),
    "slogdet": lambda A, B: linalg.slogdet(A).logabsdet,
    "cholesky": lambda A, B: linalg.cholesky(A),
    "lu_factor": lambda A, B: linalg.lu_factor(A).LU,
    "det": lambda A, B: linalg.det(A),
    "qr": lambda A, B: linalg.qr(A).Q.square(),
    "pinv": lambda A, B: linalg.pinv(A),
    "eigh": lambda A, B: linalg.eigh(A).eigenvectors.abs().square(),
    "svd": lambda A, B: linalg.svd(A).U.abs().square(),
    "matrix_exp": lambda A, B: linalg.matrix_exp(A),
}
LONGEST_SIDES = {"matrix_exp": 8, "solve": 31, "solve_triangular": 31, "det": 31, "slogdet": 31}
LONGEST_SIDES |= {"eigh": 26, "svd": 20}


class TestChains(GpuTestCase):
    @dtypes(*DTYPES)
    @parametrize("hermitian", (False, True))
    def test_ldl(self, device, dtype, hermitian):
        for n in SIZES:
            X, B = torch.randn(150, n, n, dtype=dtype), torch.randn(150, n, 32, dtype=dtype)
            A = X + (X.mH if hermitian else X.mT)
            A[0] = 0
            LD, pivots, info = run(
                device, "ldl_factor", linalg.ldl_factor_ex, A, hermitian=hermitian
            )
            self.assertEqual(info.nonzero().tolist(), [[0]])
            X = run(device, "ldl_solve", linalg.ldl_solve, LD, pivots, B, hermitian=hermitian)
            assert_accurate(solve_ratio(A, X, B)[1:], n)

    @dtypes(*DTYPES)
    def test_matrix_exp(self, device, dtype):
        for n in (2, 3, 8):
            A, _ = reference(matrices_of_any_rank, n, n, dtype, count=1)
            A = 2.7 * A / A.abs().sum(-2).amax(-1).clamp(min=1)[:, None, None]
            expected = reference(linalg.matrix_exp, wide(A)).to(dtype)
            self.assertEqual(run(device, "matrix_exp", linalg.matrix_exp, A), expected)

    @dtypes(*DTYPES)
    def test_products(self, device, dtype):
        for count, m, k, n in itertools.product((1, 700), (1, 3, 11), (1, 7), (1, 2, 10)):
            # Sums of small integers are exact.
            A, B, C = (
                torch.randint(-4, 5, (count, *sides)).to(dtype)
                * (1 - 2j if dtype.is_complex else 1)
                for sides in ((m, k), (n, k), (m, n))
            )
            expected = (A[:, :, None] * B[:, None].conj()).sum(-1)
            assert_close(run(device, "bmm", lambda A, B: A @ B.mH, A, B), expected, atol=0, rtol=0)
            result = run(device, "bmm", torch.baddbmm, C, A, B.mH, beta=2, alpha=-3)
            assert_close(result, 2 * C - 3 * expected, atol=0, rtol=0)
            result = run(
                device, "bmm", lambda C, *AB: torch.baddbmm(C, *AB, beta=0, out=C), C / 0, A, B.mH
            )
            assert_close(result, expected, atol=0, rtol=0)

    @dtypes(torch.float64, torch.complex128)
    @parametrize("op", STEPS)
    def test_gradients(self, device, dtype, op):
        def gradient(A, B):
            result = STEPS[op](A.requires_grad_(), B)
            return torch.autograd.grad(result, A, result.detach().cos())[0]

        for n in (2, 5, LONGEST_SIDES.get(op, 16)):
            X, B = torch.randn(150, n, n, dtype=dtype), torch.randn(150, n, n, dtype=dtype)
            A = X @ X.mH / (8 * n) + torch.eye(n)
            expected = reference(gradient, A.clone(), B)
            self.assertEqual(run(device, f"{op}_backward", gradient, A, B), expected)

    def test_gradients_of_each_part_of_svd(self, device):
        losses = [
            lambda U, S, Vh: S.square(),
            lambda U, S, Vh: U.square() * S[:, None],
            lambda U, S, Vh: Vh.square(),
            lambda U, S, Vh: U @ Vh,
        ]
        for shape, loss in itertools.product(((28, 28), (28, 7), (3, 28)), losses):

            def gradient(A, loss=loss):
                result = loss(*linalg.svd(A.requires_grad_(), full_matrices=False))
                return torch.autograd.grad(result, A, result.detach().cos())[0]

            A = torch.randn(9, *shape, dtype=torch.float64)
            expected = reference(gradient, A.clone())
            self.assertEqual(run(device, "svd_backward", gradient, A), expected)

    @dtypes(torch.complex64, torch.complex128)
    def test_a_loss_that_depends_on_a_phase_is_refused(self, device, dtype):
        A = torch.randn(300, 6, 6, dtype=dtype, device=device, requires_grad=True)
        for op, vectors in (("eigh", linalg.eigh(A + A.mH)[1]), ("svd", linalg.svd(A).U)):
            with taking("lanes", f"{op}_backward"), self.assertRaisesRegex(RuntimeError, "phase"):
                vectors[211].imag.sum().backward()


instantiate_device_type_tests(TestChains, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
