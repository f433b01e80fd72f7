# Owner(s): ["module: linear algebra"]
"""The fused gradients of eigh and svd, and their gradients at ties."""

import itertools

import torch
from torch import linalg
from torch.func import grad, vmap
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
)
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests

from batched_linalg_gradients import (
    check_at_each_size,
    check_derivatives,
    check_memory,
)
from batched_linalg_utils import (
    DOUBLES,
    DTYPES,
    policy,
)


def with_values(values, batch, m, n, dtype):
    k = min(m, n)
    U, V = (linalg.qr(torch.randn(*batch, side, k, dtype=dtype)).Q for side in (m, n))
    return U * torch.as_tensor(values, dtype=dtype), U, V


def free_of_phase(X):
    return X * X[..., :1, :].conj() if X.is_complex() else X


def eigh(batch, n, dtype):
    scaled, U, _ = with_values(torch.arange(n) - 1.5, batch, n, n, dtype)

    def function(A):
        L, V = linalg.eigh(A + A.mH)
        return L, free_of_phase(V)

    yield function, (scaled @ U.mH,)


def svd(batch, n, dtype):
    def function(A, full):
        U, S, Vh = linalg.svd(A, full_matrices=full)
        U, Vh = U[..., : S.size(-1)], Vh[..., : S.size(-1), :]
        return free_of_phase(U), S, free_of_phase(Vh.mH), U @ Vh

    for sides, full in (((n, n), False), ((n + 2, n), True), ((n, n + 3), False)):
        scaled, _, V = with_values(torch.arange(n) + 1.0, batch, *sides, dtype)
        yield (lambda A, full=full: function(A, full)), (scaled @ V.mH,)


CALLS = {"eigh": eigh, "svd": svd}


def differences(loss, A, step=1e-6):
    """The derivative of the loss along a random direction, and that direction."""
    direction = torch.randn_like(A)
    return (loss(A + step * direction) - loss(A - step * direction)) / (2 * step), direction


def gradients_by_every_way(loss, A):
    leaf = A.detach().requires_grad_()
    for route in ("lanes", "lapack"):
        with policy(route):
            yield torch.autograd.grad(loss(leaf), leaf)[0]
    yield torch.autograd.grad(loss(leaf), leaf, create_graph=True)[0]
    yield vmap(grad(loss))(A[None])[0]


class TestSpectralGradients(TestCase):
    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("op", CALLS)
    def test_kernel_matches_formula(self, device, dtype, op):
        check_at_each_size(self, f"{op}_backward", CALLS[op], dtype)

    @onlyCPU
    @dtypes(*DOUBLES)
    @parametrize("op", CALLS)
    def test_finite_differences(self, device, dtype, op):
        for function, inputs in CALLS[op]((2,), 3, dtype):
            check_derivatives(self, f"{op}_backward", function, inputs)

    @onlyCPU
    @parametrize("op", CALLS)
    def test_a_step_takes_no_more_memory_than_stocks(self, device, op):
        check_memory(self, f"{op}_backward", *next(CALLS[op]((2000,), 4, torch.float32)))

    def assert_true_gradient(self, loss, A):
        slope, direction = differences(loss, A)
        for gradient in gradients_by_every_way(loss, A):
            self.assertEqual((gradient.conj() * direction).real.sum(), slope, atol=1e-6, rtol=1e-6)

    @onlyCPU
    @dtypes(*DOUBLES)
    def test_eigh_at_ties(self, device, dtype):
        weights = torch.randn(5, 5, dtype=dtype)
        values = [0, 0, 3.3, 3.3, 7]
        scaled, U, _ = with_values(values, (), 5, 5, dtype)
        # The ties of the second are broken by rounding.
        for A in (torch.tensor(values, dtype=dtype).diag(), scaled @ U.mH):
            for space in (slice(4, 5), slice(2, 4), slice(0, 4)):

                def loss(A, space=space):
                    L, V = linalg.eigh(A + A.mH)
                    projector = V[:, space] @ V[:, space].mH
                    return (projector * weights).real.sum() + L[space].sum()

                self.assert_true_gradient(loss, A)

    @onlyCPU
    @dtypes(*DOUBLES)
    def test_svd_at_ties(self, device, dtype):
        cases = (([2, 0, 0], 1), ([3.3, 3.3, 3.3], 3), ([5, 5, 0], 2))
        for (m, n), (values, rank) in itertools.product(((3, 3), (5, 3), (3, 4)), cases):
            weights = torch.randn(m, n, dtype=dtype)

            def loss(A, rank=rank, weights=weights):
                U, _, Vh = linalg.svd(A, full_matrices=False)
                return (U[:, :rank] @ Vh[:rank] * weights).real.sum()

            scaled, _, V = with_values(values, (), m, n, dtype)
            diagonal = torch.zeros(m, n, dtype=dtype)
            diagonal.diagonal().copy_(torch.tensor(values))
            self.assert_true_gradient(loss, diagonal)
            self.assert_true_gradient(loss, scaled @ V.mH)

    @onlyCPU
    def test_a_loss_that_depends_on_the_basis_gets_a_finite_gradient(self, device):
        weights = torch.randn(3, 3)
        for A in (torch.eye(3), torch.zeros(3, 3)):
            for vectors in (lambda A: linalg.eigh(A)[1], lambda A: linalg.svd(A)[0]):
                for gradient in gradients_by_every_way(
                    lambda A, f=vectors: (f(A) * weights).sum(), A
                ):
                    self.assertTrue(gradient.isfinite().all())

    @onlyCPU
    def test_small_values_that_differ_are_no_tie(self, device):
        A = torch.tensor([1e-9, 3e-9, 1]).diag()
        for gradient in gradients_by_every_way(lambda A: linalg.eigh(A)[1][:2, 0].prod(), A):
            self.assertEqual(gradient[0, 1] * 4e-9, -1)

    @onlyCPU
    def test_a_loss_that_depends_on_a_phase_still_raises(self, device):
        for A in (torch.randn(9, 3, 3), torch.eye(3)):
            A = A.to(torch.complex128).requires_grad_()
            for vectors in (linalg.eigh(A)[1], linalg.svd(A)[0]):
                with policy("lanes"), self.assertRaisesRegex(RuntimeError, "ill-defined"):
                    vectors.sum().imag.backward()


instantiate_device_type_tests(TestSpectralGradients, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
