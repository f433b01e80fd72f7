"""The error of each matrix's result, as one of LAPACK's test ratios."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, linalg

from .systems import System, unit_tau

Ratio = Callable[[System, Any], Tensor]


def _wide(x: Tensor) -> Tensor:
    return x.cpu().to(torch.complex128 if x.is_complex() else torch.float64)


def _norm(x: Tensor) -> Tensor:
    return _wide(x).abs().sum(-2).amax(-1)


def _eps(x: Tensor) -> float:
    return float(torch.finfo(x.dtype).eps) / 2


def lu(s: System, result: Any) -> Tensor:
    P, L, U = map(_wide, result)
    return _norm(P @ L @ U - _wide(s.A)) / (s.A.shape[-1] * _norm(s.A) * _eps(s.A))


def lu_factor(s: System, result: Any) -> Tensor:
    return lu(s, torch.lu_unpack(*result))


def solve(s: System, X: Tensor) -> Tensor:
    return _norm(_wide(s.B) - _wide(s.A) @ _wide(X)) / (_norm(s.A) * _norm(X) * _eps(X))


def inv(s: System, X: Tensor) -> Tensor:
    n = X.shape[-1]
    return _norm(torch.eye(n) - _wide(s.A) @ _wide(X)) / (n * _norm(s.A) * _norm(X) * _eps(X))


def slogdet(s: System, result: Any) -> Tensor:
    """The determinant's relative error, over what its condition and a rounded logarithm allow."""
    A = _wide(s.A)
    sign, logabsdet = linalg.slogdet(A)
    error = (_wide(result[0]) / sign * (_wide(result[1]) - logabsdet).exp() - 1).abs()
    allowed = A.shape[-1] * _norm(A) * _norm(linalg.inv(A)) + logabsdet.abs()
    return error / (allowed * _eps(s.A))


def det(s: System, det: Tensor) -> Tensor:
    ratio = slogdet(s, (_wide(det).sgn(), _wide(det).abs().log()))
    # A product of n pivots may overflow on its way, even if it would end in range.
    overflows = linalg.det(_wide(s.A)).abs() > torch.finfo(det.dtype).max / 1e6
    return ratio.masked_fill(overflows, 0)


def _near(result: Tensor, expected: Tensor, A: Tensor) -> Tensor:
    return _norm(_wide(result) - expected) / (A.shape[-2] * _norm(expected) * _eps(A))


def _orthogonality(Q: Tensor) -> Tensor:
    return _norm(_wide(Q).mH @ _wide(Q) - torch.eye(Q.shape[-1])) / (Q.shape[-2] * _eps(Q))


def cholesky(s: System, L: Tensor) -> Tensor:
    return _near(_wide(L) @ _wide(L).mH, _wide(s.A), s.A)


def qr(s: System, result: Any) -> Tensor:
    Q, R = result
    return _near(_wide(Q) @ _wide(R), _wide(s.A), s.A).maximum(_orthogonality(Q))


def geqrf(s: System, result: Any) -> Tensor:
    H, tau = map(_wide, result)
    return _near(linalg.householder_product(H, tau) @ H.triu(), _wide(s.A), s.A)


def _product_of_reflectors(s: System) -> Tensor:
    return _wide(linalg.householder_product(_wide(s.A), _wide(unit_tau(s.A))))


def householder_product(s: System, Q: Tensor) -> Tensor:
    return _near(Q, _product_of_reflectors(s), s.A)


def ormqr(s: System, X: Tensor) -> Tensor:
    return _near(X, _product_of_reflectors(s) @ _wide(s.B), s.A)


def lstsq(s: System, X: Tensor) -> Tensor:
    A, B = _wide(s.A), _wide(s.B)
    size = _norm(B).maximum(_norm(A) * _norm(X))
    return _norm((B - A @ _wide(X)).mH @ A) / (max(B.shape[-2:]) * _norm(A) * size * _eps(X))


def long_lstsq(s: System, X: Tensor) -> Tensor:
    """Against double precision. The matrix is well conditioned, and its residual says little."""
    expected = linalg.lstsq(_wide(s.A), _wide(s.B), driver="gels").solution
    return _near(X, expected, s.A if s.A.shape[-2] > s.A.shape[-1] else s.A.mT)


def svd(s: System, result: Any) -> Tensor:
    U, S, Vh = result
    product = _near((_wide(U) * _wide(S)[:, None]) @ _wide(Vh), _wide(s.A), s.A)
    return product.maximum(_orthogonality(U)).maximum(_orthogonality(Vh.mH)) / 2


def polar(s: System, result: Any) -> Tensor:
    return qr(s, result).maximum(_near(result[1].mH, _wide(result[1]), s.A)) / 2


def eigh(s: System, result: Any) -> Tensor:
    L, V = result
    return svd(s, (V, L, V.mH))


def values(function: Callable[[Tensor], Tensor]) -> Ratio:
    """For numbers that are as well conditioned as singular values, against double precision."""

    def ratio(s: System, result: Tensor) -> Tensor:
        column = (len(result), -1, 1)
        return _near(result.reshape(column), _wide(function(_wide(s.A))).reshape(column), s.A) / 2

    return ratio


def pinv(s: System, X: Tensor) -> Tensor:
    """The first of the Penrose conditions."""
    A = _wide(s.A)
    return _near(A @ _wide(X) @ A, A, s.A) / (_norm(A) * _norm(X))


def cond(s: System, result: Tensor) -> Tensor:
    error = (1 / _wide(result) - 1 / linalg.cond(_wide(s.A))).abs()
    return _wide(error / (2 * s.A.shape[-2] * _eps(s.A)))


def eig(s: System, result: Any) -> Tensor:
    L, V = map(_wide, result)
    A = _wide(s.A).to(V.dtype)
    residual = _norm(A @ V - V * L[:, None]) / (A.shape[-1] * _norm(A) * _norm(V))
    return residual / _eps(s.A)


def eigvals(s: System, L: Tensor) -> Tensor:
    """A value is right if it makes the shifted matrix singular. The first and last are tried."""
    A, n = _wide(s.A), L.shape[-1]
    shifted = A[:, None] - _wide(L)[:, [0, -1], None, None].nan_to_num(1e9) * torch.eye(n)
    return linalg.svdvals(shifted)[..., -1].amax(-1) / (n * _norm(A) * _eps(s.A))


def precise(
    function: Callable[..., Tensor],
    arguments: Callable[[System], tuple[Tensor, ...]],
    slack: float = 1,
) -> Ratio:
    """Against the same function in double precision. `slack` allows for its conditioning."""

    def ratio(s: System, result: Tensor) -> Tensor:
        expected = _wide(function(*arguments(System(_wide(s.A), _wide(s.B)))))
        columns = (len(result), -1, 1)
        size = _norm(expected.reshape(columns)) + _norm(s.A)
        error = _norm((_wide(result) - expected).reshape(columns))
        return error / (slack * s.A.shape[-1] * size * _eps(s.A))

    return ratio


def product(s: System, C: Tensor, addend: Tensor | int = 0) -> Tensor:
    error = _wide(C) - _wide(s.A) @ _wide(s.B) - addend
    return _norm(error) / (s.A.shape[-1] * _norm(s.A) * (1 + _norm(s.B)) * _eps(C))
