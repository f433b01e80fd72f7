# Owner(s): ["module: linear algebra"]
"""The gradients of eigh and svd at repeated values are right, or they are not finite."""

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
from torch.utils.checkpoint import checkpoint

from batched_linalg_steps import compiled
from batched_linalg_utils import DOUBLES, DTYPES, policy, taking, wide, with_singular_values


def hermitian_with(values, count, dtype):
    n = len(values)
    Q = linalg.qr(wide(torch.randn(count, n, n, dtype=dtype))).Q
    return (Q * torch.tensor(values, dtype=torch.float64) @ Q.mH).to(dtype)


def diagonal(values, m, n, dtype):
    A = torch.zeros(m, n, dtype=dtype)
    A.diagonal().copy_(torch.tensor(values, dtype=torch.float64))
    return A


def by_eigh(f, A):
    L, V = linalg.eigh(A)
    return V * f(L).unsqueeze(-2) @ V.mH


def by_svd(f, A):
    U, S, Vh = linalg.svd(A, full_matrices=False)
    return U * f(S).unsqueeze(-2) @ Vh


def gradient(loss, A, **options):
    leaf = A.detach().requires_grad_()
    return torch.autograd.grad(loss(leaf), leaf, **options)[0]


def gradients_by_every_way(loss, A):
    before = dict(torch.ops.batched_linalg.route_counts())
    with policy("lanes"):
        in_lanes = gradient(loss, A)
    after = torch.ops.batched_linalg.route_counts()
    assert any(after[key] > before[key] for key in ("eigh_backward.lanes", "svd_backward.lanes"))
    yield in_lanes
    with policy("lapack"):
        by_formula = gradient(loss, A)
    yield by_formula
    yield gradient(loss, A, create_graph=True).detach()
    yield gradient(lambda A: checkpoint(loss, A, use_reentrant=False), A)
    yield vmap(grad(loss))(A[None])[0]


def errors(found, right):
    return (found - right).flatten(-2).norm(dim=-1) / right.flatten(-2).norm(dim=-1)


def is_finite(G):
    return G.isfinite().flatten(-2).all(-1)


class TestTies(TestCase):
    def assert_true_gradient(self, loss, A, step=1e-6):
        direction = torch.randn_like(A)
        slope = (loss(A + step * direction) - loss(A - step * direction)) / (2 * step)
        for G in gradients_by_every_way(loss, A):
            self.assertEqual((G.conj() * direction).real.sum(), slope, atol=1e-6, rtol=1e-6)

    def assert_not_finite(self, loss, A):
        for G in gradients_by_every_way(loss, A):
            self.assertFalse(is_finite(G).any())

    @onlyCPU
    @dtypes(*DOUBLES)
    def test_values_alone_get_the_true_gradient(self, device, dtype):
        A = diagonal([2, 2, 2], 3, 3, dtype)
        self.assert_true_gradient(lambda A: linalg.eigh(A + A.mH)[0].log().sum(), A)
        self.assert_true_gradient(lambda A: linalg.svd(A)[1].log().sum(), A)

    @onlyCPU
    @dtypes(*DOUBLES)
    def test_a_span_of_eigenvectors_gets_the_true_gradient(self, device, dtype):
        weights = torch.randn(5, 5, dtype=dtype)
        values = [0, 0, 3.3, 3.3, 7]
        # The ties of the second are broken by rounding.
        for A in (diagonal(values, 5, 5, dtype), hermitian_with(values, 20, dtype)):
            for space in (slice(4, 5), slice(2, 4), slice(0, 4)):

                def loss(A, space=space):
                    V = linalg.eigh(A + A.mH)[1][..., space]
                    return (V @ V.mH * weights).real.sum()

                self.assert_true_gradient(loss, A)

    @onlyCPU
    @dtypes(*DOUBLES)
    def test_a_span_of_singular_vectors_gets_the_true_gradient(self, device, dtype):
        cases = (([2, 0, 0], 1), ([3.3, 3.3, 3.3], 3), ([5, 5, 0], 2))
        for (m, n), (values, rank) in itertools.product(((3, 3), (5, 3), (3, 4)), cases):
            weights = torch.randn(m, n, dtype=dtype)

            def loss(A, rank=rank, weights=weights):
                U, _, Vh = linalg.svd(A, full_matrices=False)
                return (U[..., :rank] @ Vh[..., :rank, :] * weights).real.sum()

            self.assert_true_gradient(loss, diagonal(values, m, n, dtype))
            rounded = with_singular_values(torch.tensor(values).double(), 20, m, n, dtype)
            self.assert_true_gradient(loss, rounded)

    @onlyCPU
    def test_a_simple_vector_of_eig_beside_a_tie_gets_the_true_gradient(self, device):
        def loss(A):
            L, V = linalg.eig(A)
            return (V[:, L.abs().argmax()].abs() * torch.arange(5)).sum()

        A, direction = torch.full((5, 5), 0.2).double(), torch.randn(5, 5).double()
        slope = (loss(A + 1e-6 * direction) - loss(A - 1e-6 * direction)) / 2e-6
        self.assertEqual((gradient(loss, A) * direction).sum(), slope, atol=1e-6, rtol=0)

    @onlyCPU
    def test_a_loss_that_turns_with_the_basis_gets_no_finite_gradient(self, device):
        weights = torch.randn(3, 3)
        for A in (torch.eye(3), torch.zeros(3, 3), 1e-20 * torch.eye(3)):
            self.assert_not_finite(lambda A: (linalg.eigh(A)[1] * weights).sum(), A)
            self.assert_not_finite(lambda A: (linalg.svd(A)[0] * weights).sum(), A)

    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("n", (2, 3, 9))
    def test_values_and_vectors_together_get_no_finite_gradient(self, device, dtype, n):
        A = torch.eye(n, dtype=dtype)
        # With the second weights and the logarithm, every cotangent is zero.
        for weights in (torch.ones(n, n), 1 - torch.eye(n)):
            for by, f in itertools.product((by_eigh, by_svd), (torch.log, torch.clone)):
                self.assert_not_finite(lambda A, b=by, f=f, w=weights: (b(f, A) * w).real.sum(), A)

    @onlyCPU
    def test_the_formula_of_large_matrices_follows_the_rule(self, device):
        A, weights = torch.eye(70, dtype=torch.float64), torch.randn(70, 70)
        for by in (by_eigh, by_svd):
            G = gradient(lambda A, by=by: (by(torch.log, A) * weights).sum(), A)
            self.assertFalse(is_finite(G))
        G = gradient(lambda A: (by_svd(lambda s: s.detach(), A) * weights).sum(), A)
        self.assertEqual(G, (weights - weights.mT).double() / 2)

    @onlyCPU
    @dtypes(*DOUBLES)
    def test_a_zero_singular_value_of_a_long_matrix_is_a_tie(self, device, dtype):
        for m, n in ((3, 2), (2, 3)):
            A = diagonal([1, 0], m, n, dtype)
            self.assert_not_finite(lambda A: by_svd(torch.clone, A).real.sum(), A)
        square = diagonal([1, 0], 2, 2, torch.float64)
        self.assert_true_gradient(lambda A: by_svd(torch.clone, A).sum(), square)

    @onlyCPU
    @dtypes(torch.float32, torch.float64)
    def test_a_tie_that_rounding_has_broken_gives_no_plausible_number(self, device, dtype):
        """Each is a rigid motion, or an undeformed element."""
        A = linalg.qr(torch.randn(500, 3, 3, dtype=torch.float64)).Q.to(dtype)
        weights = torch.randn_like(A)
        for G in gradients_by_every_way(
            lambda A: (by_svd(lambda s: s.clamp(0.9, 1.1), A) * weights).sum(), A
        ):
            self.assertLessEqual((is_finite(G) & (errors(G, weights) > 0.1)).sum(), 1)

    @onlyCPU
    def test_close_values_are_no_tie(self, device):
        A, weights = torch.eye(3) + 1e-5 * torch.randn(1000, 3, 3), torch.randn(1000, 3, 3)
        for G in gradients_by_every_way(lambda A: (by_svd(torch.clone, A) * weights).sum(), A):
            self.assertGreaterEqual((errors(G, weights) < 0.1).sum(), 995)
        neighbours = torch.tensor([1, 1 + torch.finfo().eps]).diag()
        for by in (by_eigh, by_svd):
            for G in gradients_by_every_way(lambda A, b=by: b(torch.clone, A).sum(), neighbours):
                self.assertEqual(G, torch.ones(2, 2))

    @onlyCPU
    @parametrize("scale", (1, 3e-9, 7e11))
    def test_small_values_that_differ_are_no_tie(self, device, scale):
        A = torch.tensor([1e-9, 3e-9, 1]).diag() * scale
        for G in gradients_by_every_way(lambda A: linalg.eigh(A)[1][:2, 0].prod(), A):
            self.assertEqual(G[0, 1] * 4e-9 * scale, -1)

    @onlyCPU
    @parametrize("scale", (1, 7e11))
    def test_values_decades_apart_are_no_tie(self, device, scale):
        X = torch.randn(200, 20, 3, dtype=torch.float64) * torch.tensor([1, 1e-4, 1e-9])
        C, weights = (X.mT @ X * scale).float(), torch.randn(3, 3)

        def loss(A):
            return (linalg.eigh(A)[1].square() * weights).sum()

        with policy("stock"):
            right = gradient(loss, C.double())
        for G in gradients_by_every_way(loss, C):
            self.assertLess(errors(G.double(), right).quantile(0.99), 0.01)

    @onlyCPU
    def test_second_derivatives_are_right_or_not_finite(self, device):
        weights = torch.randn(3, 3, dtype=torch.float64)

        def of_plane(A):
            V = linalg.eigh(A + A.mT)[1][:, :2]
            return (V @ V.mT * weights).sum()

        hessians = (torch.autograd.functional.hessian, lambda f, A: torch.func.hessian(f)(A))
        tied = (
            diagonal([1, 1, 3], 3, 3, torch.float64),
            *hermitian_with([1, 1, 3], 5, weights.dtype),
        )
        for hessian, A in itertools.product(hessians, tied):
            self.assertFalse(hessian(of_plane, A).isfinite().all())

        # The gradient of the nuclear norm is U Vh, which reads only spans.
        A, direction = torch.eye(3, dtype=torch.float64), weights
        product = torch.autograd.functional.vhp(lambda A: linalg.svdvals(A).sum(), A, direction)[1]
        self.assertEqual(product, (direction - direction.mT) / 2)

    @onlyCPU
    @parametrize("backend", ("aot_eager", None))
    def test_a_compiled_step_follows_the_rule(self, device, backend):
        options = {"backend": backend} if backend else {}
        A, weights = torch.eye(3).repeat(64, 1, 1), torch.randn(3, 3)
        for by in (by_eigh, by_svd):
            step = compiled(lambda A, by=by: (by(torch.log, A) * weights).sum(), **options)
            self.assertFalse(is_finite(gradient(step, A)).any())
        step = compiled(lambda A: (by_svd(torch.detach, A) * weights).sum(), **options)
        with taking("lanes", *["svd_backward"] * (backend is None)):
            self.assertEqual(gradient(step, A), (weights - weights.mT).expand_as(A) / 2)

    @onlyCPU
    @dtypes(torch.complex64, torch.complex128)
    @parametrize("route", ("lanes", "lapack"))
    def test_the_check_on_phases_is_relative_to_the_loss(self, device, dtype, route):
        A, weights = torch.randn(9, 4, 4, dtype=dtype), torch.randn(4, 4)
        decompositions = (
            lambda A: linalg.eigh(A + A.mH)[1],
            lambda A: linalg.eig(A)[1],
            lambda A: linalg.svd(A)[0],
            lambda A: linalg.svd(A)[2],
        )
        for vectors, scale in itertools.product(decompositions, (2.0**-12, 2.0**24)):
            with policy(route):
                plain, scaled = (
                    gradient(lambda A, v=vectors, s=s: (v(A).abs() * weights).sum() * s, A)
                    for s in (1, scale)
                )
                self.assertEqual(scaled / scale, plain)
                with self.assertRaisesRegex(RuntimeError, "ill-defined"):
                    gradient(lambda A, v=vectors, s=scale: v(A).sum().imag * s, A)


instantiate_device_type_tests(TestTies, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
