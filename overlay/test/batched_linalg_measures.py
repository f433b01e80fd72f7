# Owner(s): ["module: linear algebra"]
"""For each op: how to call it on any matrices, and how far off its results are.

Errors are worked out in a higher precision than the op's, and count units of rounding. `coarse`
is relative to the whole matrix, as LAPACK's test ratios are. `fine` is relative to each row or
value, and so shows a loss among small entries.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import linalg

from batched_linalg_utils import DRIVERS, eps, policy, wide

OPS = {}


@dataclass
class Op:
    # The name under which its routes are counted.
    route: str
    # From matrices of any kind, the op's arguments.
    arguments: Callable
    # Gives a tuple, which ends in `info` if the op has one.
    call: Callable
    # From the arguments and the results, the coarse error and perhaps the fine one.
    errors: Callable
    square: bool = True
    has_info: bool = False
    largest_side: int = 65
    # The route that is forced for the op's kernel.
    kernel: str = "lanes"


def precise(x):
    """Long double has 11 bits more than double on x86, and is no narrower anywhere."""
    x = x.resolve_conj().numpy()
    if x.real.dtype == np.float32:
        return x.astype(np.complex128 if np.iscomplexobj(x) else np.float64)
    return x.astype(np.clongdouble if np.iscomplexobj(x) else np.longdouble)


def adjoint(x):
    return x.conj().swapaxes(-1, -2)


def norm(x):
    return abs(x).sum(-2).max(-1)


def over(error, size):
    return np.where(error == 0, 0, error / size)


def product_error(A, product):
    return over(norm(product - A), norm(A) * max(A.shape[-2:]))


def orthogonality_error(Q):
    return norm(adjoint(Q) @ Q - np.eye(Q.shape[-1])) / Q.shape[-2]


def solve_errors(A, X, B):
    residual = abs(A @ X - B)
    coarse = over(norm(residual), (norm(A) * norm(X) + norm(B)) * A.shape[-1])
    return coarse, over(residual, abs(A) @ abs(X) + abs(B)).max((-2, -1))


def inverse_errors(A, X):
    return solve_errors(A, X, np.eye(A.shape[-1])[None])[:1]


def value_errors(values, reference):
    """A value that the reference cannot tell from zero has no error relative to itself."""
    error, size = abs(values - reference), abs(reference)
    largest = size.max(-1, keepdims=True)
    fine = np.where(size > 64 * np.finfo(np.float64).eps * largest, over(error, size), 0)
    return over(error, largest).max(-1) / values.shape[-1], fine.max(-1)


def alone(A):
    return (A,)


def with_right_hand_sides(A, count=2):
    return A, A.nan_to_num(0, 0, 0) @ torch.randn(len(A), A.size(-1), count, dtype=A.dtype)


def hermitian(A):
    lower = A.tril(-1)
    return lower + lower.mH + A.diagonal(0, -2, -1).real.diag_embed()


def triangular(A):
    """Its diagonal keeps the solutions in range."""
    largest = A.nan_to_num(0, 0, 0).abs().amax(-1).clamp(min=torch.finfo(A.dtype).tiny ** 0.25)
    return A.tril() + (2 * largest).diag_embed()


def factor(A):
    """Triangular, and of a size whose square is in range."""
    L = triangular(A)
    size = L.nan_to_num(0, 0, 0).abs().amax((-2, -1), keepdim=True)
    L = L / size ** (2 / 3)
    return L.tril(-1) + L.diagonal(0, -2, -1).abs().diag_embed()


def from_stock(function, *args, **kwargs):
    with policy("stock"):
        return function(*args, **kwargs)


def is_nearly_singular(A):
    """Whether rounding may decide if a pivot is zero, or an eigenvalue positive."""
    S = from_stock(linalg.svdvals, wide(A))
    return (S[:, -1] <= 8 * max(A.shape[-2:]) * eps(A) * S[:, 0]).numpy()


def lu_errors(A, P, L, U):
    return (product_error(precise(A), precise(P) @ precise(L) @ precise(U)),)


def determinant_errors(A, sign, log):
    """Against stock in double precision, and over the matrix's condition number."""
    true_sign, true_log = from_stock(linalg.slogdet, wide(A))
    condition = from_stock(linalg.cond, wide(A) / A.abs().amax((-2, -1), keepdim=True), 1)
    error = ((log - true_log).abs() + (sign - true_sign).abs()) / A.size(-1)
    error = error / (condition + true_log.abs())
    return (error.where(condition * eps(A) < 0.01, 0).numpy(),)


def eigh_errors(A, L, V):
    A, L, V = precise(A), precise(L), precise(V)
    product = (V * L[:, None]) @ adjoint(V)
    return (np.maximum(product_error(A, product), orthogonality_error(V)) / 2,)


def eigvalsh_errors(A, L):
    """Rayleigh quotients have twice the digits of their vectors."""
    V = from_stock(linalg.eigh, wide(A)).eigenvectors
    V = precise(V) if A.dtype == V.dtype else V.numpy()
    quotients = (V.conj() * (precise(A) @ V)).real.sum(-2) / (abs(V) ** 2).sum(-2)
    return value_errors(precise(L), np.sort(quotients))


def svd_errors(A, U, S, Vh):
    A, U, S, Vh = map(precise, (A, U, S, Vh))
    orthogonality = np.maximum(orthogonality_error(U), orthogonality_error(adjoint(Vh)))
    return (np.maximum(product_error(A, (U * S[:, None]) @ Vh), orthogonality) / 2,)


def singular_values(A):
    U, _, Vh = from_stock(linalg.svd, wide(A), full_matrices=False)
    U, V = (precise(X) if A.dtype == X.dtype else X.resolve_conj().numpy() for X in (U, Vh.mH))
    lengths = np.sqrt((abs(U) ** 2).sum(-2) * (abs(V) ** 2).sum(-2))
    return -np.sort(-abs((U.conj() * (precise(A) @ V)).sum(-2)) / lengths)


def rank_errors(A, rank):
    """A value within a factor of 8 of the limit may fall on either side."""
    S = singular_values(A)
    limit = 2 * eps(A) * max(A.shape[-2:]) * S[:, :1]
    rank = rank.numpy()
    return (np.where(((8 * limit < S).sum(-1) <= rank) & (rank <= (limit / 8 < S).sum(-1)), 0, 1),)


def qr_errors(A, Q, R):
    A, Q, R = map(precise, (A, Q, R))
    columns = over(abs(Q @ R - A).sum(-2), abs(A).sum(-2)).max(-1)
    return np.maximum(product_error(A, Q @ R), orthogonality_error(Q)), columns


def reflectors(A):
    return from_stock(torch.geqrf, A)


def with_q(H, tau):
    """The whole of Q, from reflectors."""
    H, Q = precise(H), np.eye(H.size(-2))
    for k in range(tau.size(-1)):
        v = H[:, :, k : k + 1].copy()
        v[:, :k], v[:, k] = 0, 1
        Q = Q - precise(tau)[:, k, None, None] * (Q @ v) @ adjoint(v)
    return Q


def tall_reflectors(A):
    return reflectors(A if A.size(-2) >= A.size(-1) else A.mT)


def lstsq_errors(A, B, X):
    """The systems are consistent, but for the singular values that a driver drops."""
    coarse, fine = solve_errors(*map(precise, (A, X, B)))
    return coarse / max(A.shape[-2:]), fine


def pinv_errors(A, X):
    A, X = precise(A), precise(X)
    size = norm(A) * (1 + norm(A) * norm(X)) * max(A.shape[-2:])
    return (over(norm(A @ X @ A - A), size),)


def eig_errors(A, L, V):
    """Balancing bounds the error in a scaled basis, so a graded matrix may have a large one."""
    A, L, V = precise(A), precise(L), precise(V)
    error = over(norm(A @ V - V * L[:, None]), norm(A) * norm(V) * A.shape[-1])
    return 0 * error, error


def of_modest_norm(A):
    size = A.nan_to_num(0, 0, 0).abs().sum(-2).amax(-1).clamp(min=1e-30)
    return (
        A / size[:, None, None] * torch.logspace(-2, 1, 7)[torch.arange(len(A)) % 7, None, None],
    )


def exponential(A, eye):
    """For arrays or tensors of modest norm."""
    X = eye
    for k in range(16, 0, -1):
        X = eye + A @ X / (32 * k)
    for _ in range(5):
        X = X @ X
    return X


def exponential_errors(A, X):
    A = precise(A)
    expected = exponential(A, np.eye(A.shape[-1]))
    return (over(norm(precise(X) - expected), norm(expected) * (1 + norm(A))),)


def add(name, arguments, call, errors, route=None, **options):
    OPS[name] = Op(route or name, arguments, call, errors, **options)


add(
    "lu_factor",
    alone,
    linalg.lu_factor_ex,
    lambda A, LU, pivots: lu_errors(A, *torch.lu_unpack(LU, pivots)),
    square=False,
    has_info=True,
)
add("lu", alone, linalg.lu, lu_errors, square=False)
add(
    "lu_solve",
    lambda A: (*from_stock(linalg.lu_factor_ex, A)[:2], *with_right_hand_sides(A)),
    lambda LU, pivots, A, B: (linalg.lu_solve(LU, pivots, B),),
    lambda LU, pivots, A, B, X: solve_errors(*map(precise, (A, X, B))),
)
add(
    "solve",
    with_right_hand_sides,
    linalg.solve_ex,
    lambda A, B, X: solve_errors(*map(precise, (A, X, B))),
    has_info=True,
)
add("inv", alone, linalg.inv_ex, lambda A, X: inverse_errors(precise(A), precise(X)), has_info=True)
add(
    "det",
    lambda A: (A / A.nan_to_num(0, 0, 0).abs().amax((-2, -1), keepdim=True).clamp(min=1e-30),),
    lambda A: (det := linalg.det(A), det == 0),
    lambda A, det: determinant_errors(A, det.sgn(), wide(det).abs().log()),
    has_info=True,
    largest_side=5,
)
add(
    "slogdet",
    alone,
    lambda A: (*(result := linalg.slogdet(A)), result.sign == 0),
    determinant_errors,
    has_info=True,
)
add(
    "cholesky",
    lambda A: (hermitian(A),),
    linalg.cholesky_ex,
    lambda A, L: (product_error(precise(A), precise(L) @ adjoint(precise(L))),),
    has_info=True,
)
add(
    "cholesky_solve",
    lambda A: with_right_hand_sides(factor(A)),
    lambda L, B: (torch.cholesky_solve(B, L),),
    lambda L, B, X: solve_errors(precise(L) @ adjoint(precise(L)), precise(X), precise(B)),
)
add(
    "cholesky_inverse",
    lambda A: (factor(A),),
    lambda L: (torch.cholesky_inverse(L),),
    lambda L, X: inverse_errors(precise(L) @ adjoint(precise(L)), precise(X)),
)
add(
    "solve_triangular",
    lambda A: with_right_hand_sides(triangular(A)),
    lambda L, B: (linalg.solve_triangular(L, B, upper=False),),
    lambda L, B, X: solve_errors(*map(precise, (L, X, B))),
)
add("qr", alone, linalg.qr, qr_errors, square=False)
add(
    "geqrf",
    alone,
    torch.geqrf,
    lambda A, H, tau: (product_error(precise(A), with_q(H, tau) @ precise(H.triu())),),
    square=False,
)
add(
    "householder_product",
    tall_reflectors,
    lambda H, tau: (linalg.householder_product(H, tau),),
    lambda H, tau, Q: (product_error(with_q(H, tau)[..., : Q.size(-1)], precise(Q)),),
    square=False,
)
add(
    "ormqr",
    lambda A: (*reflectors(A), A),
    lambda H, tau, C: (torch.ormqr(H, tau, C),),
    lambda H, tau, C, X: (product_error(with_q(H, tau) @ precise(C), precise(X)),),
    square=False,
)
for driver in DRIVERS:
    add(
        f"lstsq_{driver}",
        with_right_hand_sides,
        lambda A, B, driver=driver: linalg.lstsq(A, B, driver=driver)[:1],
        lstsq_errors,
        route="lstsq",
        square=False,
    )
add("eigh", lambda A: (hermitian(A),), linalg.eigh, eigh_errors)
add("eigvalsh", lambda A: (hermitian(A),), lambda A: (linalg.eigvalsh(A),), eigvalsh_errors)
add("svd", alone, lambda A: linalg.svd(A, full_matrices=False), svd_errors, square=False)
add(
    "svdvals",
    alone,
    lambda A: (linalg.svdvals(A),),
    lambda A, S: value_errors(precise(S), singular_values(A)),
    square=False,
)
add(
    "pinv",
    alone,
    lambda A: (linalg.pinv(A),),
    pinv_errors,
    route="svd",
    square=False,
)
add(
    "matrix_rank",
    alone,
    lambda A: (linalg.matrix_rank(A),),
    rank_errors,
    route="svdvals",
    square=False,
)
add(
    "bmm",
    lambda A: (A, torch.randn(len(A), A.size(-1), 3, dtype=A.dtype)),
    lambda A, B: (torch.bmm(A, B),),
    lambda A, B, C: solve_errors(*map(precise, (A, B, C))),
    square=False,
    largest_side=17,
)
add("eig", alone, linalg.eig, eig_errors, largest_side=32)
add(
    "matrix_exp",
    of_modest_norm,
    lambda A: (linalg.matrix_exp(A),),
    exponential_errors,
    largest_side=17,
)
OPS["tiled_matrix_exp"] = replace(OPS["matrix_exp"], kernel="tiled", largest_side=32)
OPS["tiled_bmm"] = replace(OPS["bmm"], kernel="tiled", largest_side=64)
OPS["adjoint_bmm"] = replace(
    OPS["tiled_bmm"], arguments=lambda A: (A, torch.randn_like(A).mH), largest_side=32
)
OPS["tiled_lu_solve"] = replace(OPS["lu_solve"], kernel="tiled")
OPS["tiled_cholesky_solve"] = replace(OPS["cholesky_solve"], kernel="tiled")
OPS["tiled_solve_triangular"] = replace(
    OPS["solve_triangular"],
    kernel="tiled",
    arguments=lambda A: with_right_hand_sides(triangular(A), 19),
)
