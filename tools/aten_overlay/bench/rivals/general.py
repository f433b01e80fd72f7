"""The Schur form, the functions of general matrices, and the matrix equations."""

import warnings
from collections.abc import Callable
from typing import Any

import scipy.linalg
import torch
from torch import Tensor, linalg

from ...functions import general
from . import Comparison

# Up to this side, one linear system for all of X is faster than diagonalising.
KRONECKER_SIDE = 8


def _noise(count: int, n: int) -> Tensor:
    """Its eigenvalues fill a disc whose radius is about 0.4."""
    return torch.randn(count, n, n).mul_(0.4 / (n + 2) ** 0.5)


def _near_identity(count: int, n: int) -> tuple[Tensor]:
    return (linalg.matrix_exp(_noise(count, n)),)


def _relative(residual: Tensor, size: Tensor) -> Tensor:
    error: Tensor = linalg.matrix_norm(residual) / linalg.matrix_norm(size)
    return error


def _through_eig(f: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """This is wrong for a defective matrix, but it is what people write."""

    def function(A: Tensor) -> Tensor:
        L, V = linalg.eig(A)
        result: Tensor = linalg.solve(V, V * f(L)[:, None], left=False).real
        return result

    return function


def _quiet_logm(A: Any) -> Any:
    """SciPy warns of every result that has only single precision."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return scipy.linalg.logm(A)


def _kronecker(A: Tensor, B: Tensor) -> Tensor:
    """The matrix that takes the rows of X to those of A X B^T."""
    return (A[..., :, None, :, None] * B[..., None, :, None, :]).flatten(-4, -3).flatten(-2)


def _solve_for_rows(M: Tensor, C: Tensor) -> Tensor:
    X: Tensor = linalg.solve(M, C.flatten(1))
    return X.view_as(C)


def _sylvester(A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    if (n := A.size(-1)) <= KRONECKER_SIDE:
        return _solve_for_rows(_kronecker(A, torch.eye(n)) + _kronecker(torch.eye(n), B.mT), C)
    (L, V), (M, W) = linalg.eig(A), linalg.eig(B)
    Y = linalg.solve(V, C.to(V.dtype) @ W) / (L[..., None] + M[:, None])
    X: Tensor = linalg.solve(W, V @ Y, left=False).real
    return X


def _lyapunov(A: Tensor, Q: Tensor) -> Tensor:
    if (n := A.size(-1)) <= KRONECKER_SIDE:
        return _solve_for_rows(torch.eye(n * n) - _kronecker(A, A), Q)
    L, V = linalg.eig(A)
    W = linalg.inv(V)
    Y = W @ Q.to(V.dtype) @ W.mH / (1 - L[..., None] * L[:, None].conj())
    X: Tensor = (V @ Y @ V.mH).real
    return X


def _doubling(A: Tensor, B: Tensor, Q: Tensor, R: Tensor) -> Tensor:
    G, X = B @ linalg.solve(R, B.mT), Q
    for _ in range(30):
        solved = linalg.solve(torch.eye(A.size(-1)) + G @ X, torch.cat([A, G], -1))
        forward, spread = solved.chunk(2, -1)
        step = A.mT @ X @ forward
        A, G, X = A @ forward, G + A @ spread @ A.mT, X + step
        if _relative(step, X).max() < 1e-7:
            break
    return X


def _regulators(count: int, n: int) -> tuple[Tensor, ...]:
    """About half of the modes are unstable."""
    (A,), m = _near_identity(count, n), n // 2 + 1
    Q, R = (torch.eye(side).repeat(count, 1, 1) for side in (n, m))
    return A, torch.randn(count, n, m), Q, R


def _riccati_error(X: Tensor, *system: Tensor) -> Tensor:
    X, A, B, Q, R = (M.double() for M in (X, *system))
    F = A - B @ linalg.solve(R + B.mT @ X @ B, B.mT @ X @ A)
    return _relative(A.mT @ X @ F + Q - X, X)


FUNCTIONS = {
    "schur": Comparison(
        general.schur,
        lambda count, n: (torch.randn(count, n, n),),
        lambda result, A: _relative(result.Z @ result.T @ result.Z.mT - A, A),
        scipy.linalg.schur,
    ),
    "matrix_sqrt": Comparison(
        general.matrix_sqrt,
        _near_identity,
        lambda X, A: _relative(X @ X - A, A),
        scipy.linalg.sqrtm,
        _through_eig(torch.sqrt),
        scipy_takes_batches=True,
    ),
    "matrix_log": Comparison(
        general.matrix_log,
        _near_identity,
        lambda L, A: _relative(L.matrix_exp() - A, A),
        _quiet_logm,
        _through_eig(torch.log),
    ),
    "solve_sylvester": Comparison(
        general.solve_sylvester,
        lambda count, n: (*_near_identity(count, n), *_near_identity(count, n), _noise(count, n)),
        lambda X, A, B, C: _relative(A @ X + X @ B - C, C),
        scipy.linalg.solve_sylvester,
        _sylvester,
    ),
    "solve_discrete_lyapunov": Comparison(
        general.solve_discrete_lyapunov,
        lambda count, n: (_noise(count, n) / 2, torch.randn(count, n, n)),
        lambda X, A, Q: _relative(A @ X @ A.mT - X + Q, X),
        scipy.linalg.solve_discrete_lyapunov,
        _lyapunov,
    ),
    "solve_discrete_are": Comparison(
        general.solve_discrete_are,
        _regulators,
        _riccati_error,
        scipy.linalg.solve_discrete_are,
        _doubling,
    ),
}
