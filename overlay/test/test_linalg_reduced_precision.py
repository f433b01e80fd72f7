# Owner(s): ["module: linear algebra"]
"""float16 and bfloat16 are computed in float32, and rounded once."""

import torch
from torch import linalg
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
)
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests

from batched_linalg_utils import as_tuple, policy, routes_of

REDUCED = (torch.float16, torch.bfloat16)
# Each takes a positive definite matrix and right-hand sides.
CALLS = {
    "cholesky": lambda A, B: linalg.cholesky(A),
    "cholesky_inverse": lambda A, B: torch.cholesky_inverse(A),
    "cholesky_solve": lambda A, B: torch.cholesky_solve(B, A),
    "cond": lambda A, B: linalg.cond(A),
    "det": lambda A, B: linalg.det(A),
    "eigh": lambda A, B: linalg.eigh(A),
    "eigvals": lambda A, B: linalg.eigvals(A),
    "eigvalsh": lambda A, B: linalg.eigvalsh(A),
    "householder_product": lambda A, B: linalg.householder_product(A, B[..., 0]),
    "inv": lambda A, B: linalg.inv(A),
    "logdet": lambda A, B: torch.logdet(A),
    "lstsq": lambda A, B: linalg.lstsq(A, B).solution,
    "lu": lambda A, B: linalg.lu(A),
    "lu_factor": lambda A, B: linalg.lu_factor(A),
    "nuclear_norm": lambda A, B: linalg.matrix_norm(A, "nuc"),
    "pinv": lambda A, B: linalg.pinv(A),
    "qr": lambda A, B: linalg.qr(A),
    "slogdet": lambda A, B: linalg.slogdet(A),
    "solve": lambda A, B: linalg.solve(A, B),
    "solve_triangular": lambda A, B: linalg.solve_triangular(A, B, upper=True),
    "spectral_norm": lambda A, B: linalg.norm(A, 2, (-2, -1)),
    "svd": lambda A, B: linalg.svd(A),
    "svdvals": lambda A, B: linalg.svdvals(A),
}


def system(dtype, batch=(40,), n=4):
    X = torch.randn(*batch, n, n)
    return (X @ X.mT / (8 * n) + torch.eye(n)).to(dtype), torch.randn(*batch, n, 2).to(dtype)


def of_rank_two(dtype, m, n):
    U, V = (linalg.qr(torch.randn(20, side, 2)).Q for side in (m, n))
    return (U * torch.tensor([3, 1]) @ V.mT).to(dtype)


def by_hand(call, A, B):
    results = as_tuple(call(A.float(), B.float()))
    return tuple(x.to(A.dtype) if x.dtype == torch.float32 else x for x in results)


class TestReducedPrecision(TestCase):
    @onlyCPU
    @dtypes(*REDUCED)
    @parametrize("name", CALLS)
    def test_results_are_rounded_once(self, device, dtype, name):
        for A, B in (system(dtype), system(dtype, (), 130), system(dtype, (0,))):
            expected = by_hand(CALLS[name], A, B)
            for inference in (False, True):
                with torch.inference_mode(inference):
                    self.assertEqual(as_tuple(CALLS[name](A, B)), expected, atol=0, rtol=0)

    @onlyCPU
    @dtypes(*REDUCED)
    @parametrize("name", CALLS)
    def test_gradients_are_rounded_once(self, device, dtype, name):
        def gradients(results):
            loss = sum(x.real.sin().sum() for x in results if x.requires_grad)
            return torch.autograd.grad(loss, (A, B), allow_unused=True)

        A, B = (x.requires_grad_() for x in system(dtype))
        expected = gradients(by_hand(CALLS[name], A, B))
        self.assertEqual(gradients(as_tuple(CALLS[name](A, B))), expected, atol=0, rtol=0)

    @onlyCPU
    @dtypes(*REDUCED)
    def test_default_tolerances_are_those_of_the_input(self, device, dtype):
        for m, n in ((3, 3), (6, 6), (5, 9), (300, 3), (140, 140)):
            A, B = of_rank_two(dtype, m, n), torch.randn(20, m, 1).to(dtype)
            inverse, ranks = linalg.pinv(A.float(), rtol=0.1), torch.full((20,), 2)
            for given in ({}, {"atol": 0.0}, {"atol": torch.zeros(20)}):
                for out in (None, ranks.new_empty(0)):
                    self.assertEqual(linalg.matrix_rank(A, **given, out=out), ranks)
                for out in (None, A.new_empty(0)):
                    self.assertEqual(linalg.pinv(A, **given, out=out), inverse.to(dtype))
            outs = (A.new_empty(0), A.new_empty(0), ranks.new_empty(0), A.new_empty(0))
            for driver, out in (("gelsy", None), ("gelsd", None), ("gelss", outs)):
                X, _, rank, _ = linalg.lstsq(A, B, driver=driver, out=out)
                self.assertEqual(rank, ranks)
                self.assertEqual(X.float(), inverse @ B.float(), atol=0.1, rtol=0)

    @onlyCPU
    @dtypes(*REDUCED)
    def test_given_tolerances_stay(self, device, dtype):
        A = torch.tensor([1, 1e-4], dtype=dtype).diag()
        for given in ({"rtol": 1e-5}, {"atol": 1e-5}, {"atol": torch.tensor(1e-5)}):
            self.assertEqual(linalg.matrix_rank(A, **given), 2)
        self.assertEqual(linalg.matrix_rank(A, hermitian=True), 1)
        self.assertEqual(linalg.lstsq(A, A, rcond=1e-5).rank, 2)
        self.assertEqual(linalg.matrix_rank(torch.eye(1100, dtype=dtype), hermitian=True), 1100)

    @onlyCPU
    @dtypes(*REDUCED)
    def test_derivatives_of_lstsq_see_its_rank(self, device, dtype):
        def gradients(solve, A, B):
            A, B = A.detach().requires_grad_(), B.detach().requires_grad_()
            return [x.float() for x in torch.autograd.grad(solve(A, B).sum(), (A, B))]

        A, B = of_rank_two(dtype, 6, 4), torch.randn(20, 6).to(dtype)
        A[0], A[1] = torch.eye(6, 4), 0
        expected = gradients(
            lambda A, B: linalg.pinv(A, rtol=0.1) @ B[..., None], A.float(), B.float()
        )
        for solve in (
            lambda A, B: linalg.lstsq(A, B)[0],
            lambda A, B: linalg.lstsq(A, B[..., None])[0],
        ):
            self.assertEqual(gradients(solve, A, B), expected, atol=1e-3, rtol=0.01)

    @onlyCPU
    @dtypes(*REDUCED)
    def test_a_batch_takes_lanes(self, device, dtype):
        self.assertEqual(routes_of(linalg.solve, *system(dtype, (500,)))[1], ["lanes"])

    @onlyCPU
    @dtypes(*REDUCED)
    def test_out_keeps_its_memory(self, device, dtype):
        A, _ = system(dtype)
        Q, R = torch.empty(40, 4, 8, dtype=dtype)[..., ::2], A.new_empty(0)
        results = linalg.qr(A, out=(Q, R))
        self.assertIs(results.Q, Q)
        self.assertEqual((Q, R), linalg.qr(A), atol=0, rtol=0)

    @onlyCPU
    @dtypes(*REDUCED)
    def test_transforms(self, device, dtype):
        A, B = system(dtype)
        self.assertEqual(torch.vmap(linalg.solve)(A, B), linalg.solve(A, B))
        self.assertEqual(torch.func.jvp(linalg.inv, (A,), (A,))[1], -linalg.inv(A))
        traced = torch.compile(linalg.solve, backend="aot_eager", fullgraph=True)
        self.assertEqual(traced(A, B), linalg.solve(A, B))
        self.assertEqual(linalg.inv(A.to("meta")).dtype, dtype)
        self.assertEqual(linalg.matrix_rank(A.to("meta")).shape, (40,))

    @onlyCPU
    @dtypes(*REDUCED)
    def test_errors(self, device, dtype):
        A, B = system(dtype)
        self.assertRaisesRegex(linalg.LinAlgError, "singular", linalg.inv, 0 * A)
        self.assertRaisesRegex(RuntimeError, "same dtype", linalg.solve, A, B.float())
        with policy("stock"):
            self.assertRaisesRegex(RuntimeError, "Low precision", linalg.inv, A)

    @onlyCPU
    def test_autocast_still_gives_float32(self, device):
        A, _ = system(torch.bfloat16)
        with torch.autocast("cpu", torch.bfloat16):
            self.assertEqual(linalg.inv(A), linalg.inv(A.float()), atol=0, rtol=0)


instantiate_device_type_tests(TestReducedPrecision, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
