"""Factorizations and solvers that torch lacks. This file loads no torch."""

from typing import TYPE_CHECKING, NamedTuple

from .calls import call

if TYPE_CHECKING:
    from torch import Tensor


class PivotedQrResult(NamedTuple):
    Q: "Tensor"
    R: "Tensor"
    order: "Tensor"


class GeneralizedEighResult(NamedTuple):
    eigenvalues: "Tensor"
    eigenvectors: "Tensor"


def _holds_vectors(B: "Tensor", rank: int, *parts: "Tensor") -> bool:
    """As in torch.linalg.solve, that is one vector, or exactly one for each matrix.

    The matrices are given by `parts`, each of which has `rank` dimensions after its batch.
    """
    import torch

    depth = -1
    for x in (B, *parts):
        if not isinstance(x, torch.Tensor):
            return False
    for x in parts:
        depth = max(depth, x.ndim - rank)
    return B.ndim == 1 or (
        B.ndim == depth + 1 > 0
        and B.shape[-1] == parts[0].shape[-1]
        and B.shape[:-1] == torch.broadcast_shapes(*[x.shape[:-rank] for x in parts])
    )


def cholesky_update(L: "Tensor", V: "Tensor", *, downdate: bool = False) -> "Tensor":
    """The lower Cholesky factor of L L^H + V V^H, or of L L^H - V V^H, in O(n^2) a column of V.

    The lower triangle of L is read. V is a vector or a matrix, as B is in torch.linalg.solve.
    A downdate that is not positive definite raises LinAlgError.
    """
    columns = V.unsqueeze(-1) if _holds_vectors(V, 2, L) else V
    factor: Tensor = call("triangles.CholeskyUpdate", L, columns, downdate)
    return factor


def pivoted_qr(A: "Tensor") -> PivotedQrResult:
    """The reduced QR factorization of A[:, order], in which the diagonal of R falls in size."""
    return PivotedQrResult(*call("triangles.PivotedQr", A))


def generalized_eigh(A: "Tensor", B: "Tensor") -> GeneralizedEighResult:
    """The rising values L and the vectors V with A V = B V diag(L) and V^H B V = I.

    A is Hermitian and B is positive definite. Their lower triangles are read.
    """
    return GeneralizedEighResult(*call("pencils.GeneralizedEigh", A, B))


def solve_tridiagonal(
    lower: "Tensor", diagonal: "Tensor", upper: "Tensor", B: "Tensor"
) -> "Tensor":
    """Solves A X = B with partial pivoting, where A has diagonals of n - 1, n and n - 1 entries.

    B is a vector or a matrix, as in torch.linalg.solve. A pivot of zero raises LinAlgError.
    """
    is_vector = _holds_vectors(B, 1, diagonal, lower, upper)
    X: Tensor = call(
        "tridiagonal.Solve", lower, diagonal, upper, B.unsqueeze(-1) if is_vector else B
    )
    return X.squeeze(-1) if is_vector else X


def nearest_rotation(A: "Tensor") -> "Tensor":
    """The orthogonal matrix with a determinant of +1 that is nearest to a real, square A."""
    R: Tensor = call("rotations.NearestRotation", A)[0]
    return R
