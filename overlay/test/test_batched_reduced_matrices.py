# Owner(s): ["module: linear algebra"]
"""A matrix that needs no sweep gets LAPACK's vectors from eigh and svd, ties included."""

import itertools
from functools import partial

import torch
from torch import linalg
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
)
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests

from batched_linalg_utils import DTYPES, ROUTES, policy, taking, without_rescues


def diagonal_matrices(m, n, dtype, count=3):
    k = min(m, n)
    repeats = torch.randint(-2, 3, (count, k))
    diagonals = torch.cat(
        [
            torch.tensor([[0.0], [1], [-3]]).expand(3, k),
            repeats,
            repeats * 128 ** torch.randint(2, (count, k)),
            torch.randn(count, k, dtype=dtype),
        ]
    )
    A = torch.zeros(len(diagonals), m, n, dtype=dtype)
    A.diagonal(0, -2, -1).copy_(diagonals)
    return A


def block_matrices(m, n, dtype, count=4):
    """Each repeats one block of two rows, and one of a single row."""
    matrices = []
    for _ in range(count):
        choices = torch.randn(1, 1, dtype=dtype), torch.randn(2, 2, dtype=dtype)
        blocks = torch.block_diag(*(choices[k] for k in torch.randint(2, (n,))))
        matrices.append(torch.cat([blocks[:n, :n], blocks.new_zeros(m - n, n)]))
    return torch.stack(matrices)


class TestReducedMatrices(TestCase):
    def assert_as_stock(self, route, op, function, A):
        with policy("stock"):
            expected = function(A)
        with taking(route, op), without_rescues():
            self.assertEqual(function(A), expected, atol=1e-4, rtol=1e-4, msg=f"{route} {A.shape}")

    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("uplo", "LU")
    def test_eigh(self, device, dtype, uplo):
        cases = [*itertools.product(ROUTES, (1, 2, 3, 4, 7, 25, 26, 40))]
        if not dtype.is_complex:
            cases += [("tiled", 30), ("tiled", 70), ("lapack", 70)]
        for route, n in cases:
            A = diagonal_matrices(n, n, dtype)
            blocks = block_matrices(n, n, dtype)
            # Rounding tells the copies of a complex block apart.
            blocks = blocks * (1 + torch.arange(n) * dtype.is_complex)
            A = torch.cat([A, blocks])
            self.assert_as_stock(route, "eigh", lambda A: linalg.eigh(A + A.mH, uplo), A)

    @onlyCPU
    @parametrize("route", ROUTES)
    def test_eigh_beside_a_graded_matrix(self, device, route):
        A = block_matrices(5, 5, torch.complex128) * torch.arange(1, 6)
        A[0] = 1 + torch.logspace(0, 8, 5).diag()
        self.assert_as_stock(route, "eigh", lambda A: linalg.eigh(A + A.mH, "U")[1][1:], A)

    @onlyCPU
    @dtypes(*DTYPES)
    def test_svd(self, device, dtype):
        shapes = [(n, n) for n in (1, 2, 3, 6, 25, 26, 33)] + [(4, 1), (4, 3), (20, 9), (29, 27)]
        cases = [*itertools.product(ROUTES, shapes), ("tiled", (100, 6)), ("tiled", (70, 2))]
        for route, (m, n) in cases:
            A = diagonal_matrices(m, n, dtype)
            permuted = A.real[A.diagonal(0, -2, -1).ne(0).all(-1)][:, torch.randperm(m)]
            # Reflectors round ties apart, unless they are powers of two.
            A = torch.cat([A, permuted[permuted.abs().amax((1, 2)) != 3]])
            blocks = block_matrices(m, n, dtype) * torch.arange(1, n + 1)
            for X in (torch.cat([A, blocks]), A.mT):
                self.assert_as_stock(route, "svd", partial(linalg.svd, full_matrices=m < 64), X)

    @onlyCPU
    @dtypes(*DTYPES)
    def test_the_order_of_repeated_entries(self, device, dtype):
        A = torch.tensor([1, 1, 1, -1, -1, -1], dtype=dtype).diag().repeat(32, 1, 1)
        with taking("lanes", "eigh", "svd"):
            V, (U, _, Vh) = linalg.eigh(A).eigenvectors, linalg.svd(A)
        eye = torch.eye(6, dtype=dtype).expand_as(A)
        self.assertEqual((V, U, Vh), (eye.roll(3, -1), eye, A), atol=0, rtol=0)


instantiate_device_type_tests(TestReducedMatrices, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
