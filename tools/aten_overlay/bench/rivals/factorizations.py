"""Stock's ops cannot update a factor or pivot a band, so they start from the whole matrix."""

from functools import partial
from typing import Any

import numpy
import scipy.linalg
import torch
from torch import Tensor, linalg

from ...functions import factorizations
from . import Comparison


def _relative(found: Tensor, expected: Tensor) -> Tensor:
    error: Tensor = linalg.matrix_norm(found - expected) / linalg.matrix_norm(expected)
    return error


def _square(count: int, n: int) -> tuple[Tensor]:
    return (torch.randn(count, n, n),)


def _definite(count: int, n: int) -> Tensor:
    X = torch.randn(count, n, n)
    return X @ X.mT / n + torch.eye(n)


def _pivoted_qr(A: Tensor) -> tuple[Tensor, ...]:
    """Gram-Schmidt finds the order, for the whole batch at once."""
    rest, order = A.mT.clone(), []
    rows = torch.arange(len(A))
    for _ in range(A.size(-1)):
        length, longest = linalg.vector_norm(rest, dim=-1).max(-1)
        direction = (rest[rows, longest] / length[:, None])[:, None]
        rest -= (rest * direction).sum(-1, keepdim=True) * direction
        order.append(longest)
    columns = torch.stack(order, -1)
    return *linalg.qr(A.take_along_dim(columns[:, None], -1)), columns


def _generalized_eigh(A: Tensor, B: Tensor) -> tuple[Tensor, Tensor]:
    factor = linalg.cholesky(B)
    half = linalg.solve_triangular(factor, A, upper=False)
    L, Y = linalg.eigh(linalg.solve_triangular(factor, half.mT, upper=False))
    return L, linalg.solve_triangular(factor.mT, Y, upper=True)


def _tridiagonal_system(count: int, n: int) -> tuple[Tensor, ...]:
    lower, upper = torch.randn(2, count, n - 1)
    return lower, torch.randn(count, n), upper, torch.randn(count, n, 1)


def _dense(lower: Tensor, diagonal: Tensor, upper: Tensor) -> Tensor:
    A = diagonal.diag_embed()
    A.diagonal(-1, -2, -1).copy_(lower)
    A.diagonal(1, -2, -1).copy_(upper)
    return A


def _tridiagonal_error(X: Tensor, *system: Tensor) -> Tensor:
    A, norm = _dense(*system[:3]), linalg.matrix_norm
    error: Tensor = norm(A @ X - system[3]) / (norm(A) * norm(X))
    return error


def _solve_banded(lower: Any, diagonal: Any, upper: Any, B: Any) -> Any:
    band = numpy.zeros((3, len(diagonal)), diagonal.dtype)
    band[0, 1:], band[1], band[2, :-1] = upper, diagonal, lower
    return scipy.linalg.solve_banded((1, 1), band, B)


def _rotation_in_scipy(A: Any) -> Any:
    U, _, Vh = scipy.linalg.svd(A)
    U[:, -1] *= numpy.sign(scipy.linalg.det(U @ Vh))
    return U @ Vh


def _rotation_in_stock(A: Tensor) -> Tensor:
    U, _, Vh = linalg.svd(A)
    U[..., -1] *= linalg.det(U @ Vh).sign()[..., None]
    result: Tensor = U @ Vh
    return result


def _rotation_error(R: Tensor, A: Tensor) -> Tensor:
    error: Tensor = _relative(R.mT @ A, A.mT @ R) + (linalg.det(R) - 1).abs()
    return error


FUNCTIONS = {
    "cholesky_update": Comparison(
        factorizations.cholesky_update,
        lambda count, n: (linalg.cholesky(_definite(count, n)), torch.randn(count, n, 1)),
        lambda N, L, V: _relative(N @ N.mT, L @ L.mT + V @ V.mT),
        lambda L, V: scipy.linalg.cholesky(L @ L.T + V @ V.T, lower=True),
        lambda L, V: linalg.cholesky((L @ L.mT).addcmul_(V, V.mT)),
    ),
    "pivoted_qr": Comparison(
        factorizations.pivoted_qr,
        _square,
        lambda x, A: _relative(x.Q @ x.R, A.take_along_dim(x.order[:, None], -1)),
        partial(scipy.linalg.qr, mode="economic", pivoting=True),
        _pivoted_qr,
    ),
    "generalized_eigh": Comparison(
        factorizations.generalized_eigh,
        lambda count, n: (_definite(count, n), _definite(count, n)),
        lambda x, A, B: _relative(B @ x[1] * x[0][:, None], A @ x[1]),
        scipy.linalg.eigh,
        _generalized_eigh,
    ),
    "solve_tridiagonal": Comparison(
        factorizations.solve_tridiagonal,
        _tridiagonal_system,
        _tridiagonal_error,
        _solve_banded,
        lambda *system: linalg.solve(_dense(*system[:3]), system[3]),
        entries=lambda n: 3 * n - 2,
    ),
    "nearest_rotation": Comparison(
        factorizations.nearest_rotation,
        _square,
        _rotation_error,
        _rotation_in_scipy,
        _rotation_in_stock,
    ),
}
