# Owner(s): ["module: linear algebra"]
"""For each differentiable op: a function of it whose gradient is the same for any right kernel.

A function's results are free of the signs, phases and order that the op may choose. An integer
result names any other choice, such as pivots or a rank.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import linalg

from batched_linalg_measures import OPS, exponential, hermitian, is_nearly_singular
from batched_linalg_utils import wide

LOSSES = {}
# The default cut for a rank depends on the precision, and a reference has another precision.
RTOL = 1e-3


@dataclass
class Loss:
    # From matrices of any kind, the function's arguments.
    arguments: Callable
    function: Callable
    # The name under which the routes of its gradient are counted, if that has a kernel.
    route: str | None
    # The same function, written so that stock differentiates it rightly.
    reference: Callable
    square: bool = True
    largest_side: int = 33
    # From the first argument, the matrices that the function is for.
    suits: Callable | None = None


def add(name, function, route=None, arguments=None, reference=None, **options):
    arguments = arguments or OPS[name].arguments
    LOSSES[name] = Loss(arguments, function, route, reference or function, **options)


def largest(X):
    """The size of each matrix or vector, as a constant, and 1 where that is zero."""
    size = X.detach().abs().reshape(len(X), -1).amax(1).view(-1, *[1] * (X.dim() - 1))
    return size.where(size > 0, 1)


def ramp(values):
    return torch.linspace(1, 2, values.size(-1)).to(values).expand_as(values)


def weighted(U, weights, Vh):
    return U * weights[:, None] @ Vh


def powers(values):
    """Unlike the values themselves, these have a gradient where two meet, or one is zero."""
    return tuple((values / largest(values)).pow(k).sum(1) for k in (2, 4))


def is_regular(A):
    """A wide matrix is factored by its first columns."""
    return ~is_nearly_singular(A[..., : A.size(-2)])


def positive(A):
    """Itself if it is positive definite, and otherwise its Gram matrix."""
    H = hermitian(A)
    is_definite = linalg.cholesky_ex(H).info == 0
    return (H.where(is_definite[:, None, None], hermitian(A / largest(A) @ A.mH)),)


def with_any_right_hand_sides(A):
    return A, torch.randn(len(A), A.size(-2), 2, dtype=A.dtype) * largest(A)


def by_permutations(A):
    """The determinant, as the polynomial that defines it."""
    orders = torch.tensor(list(itertools.permutations(range(A.size(-1)))))
    inversions = (orders[:, :, None] > orders[:, None]).triu().sum((1, 2))
    return ((A[:, torch.arange(A.size(-1)), orders].prod(-1) * (-1) ** inversions).sum(-1),)


def by_series(A):
    return (exponential(A, torch.eye(A.size(-1), dtype=A.dtype)),)


def lu_factor(A):
    LU, pivots, _ = linalg.lu_factor_ex(A)
    return LU.tril(-1), LU.triu(), pivots


def lu(A):
    P, L, U = linalg.lu(A)
    return L, U, P.real.int()


def qr(A):
    Q, R = linalg.qr(A)
    signs = R.detach().diagonal(0, -2, -1).real.sign()
    return Q * signs[:, None], R * signs[:, :, None]


def pinv(A):
    X = linalg.pinv(A, rtol=RTOL)
    return X, (X.detach() * A.detach().mT).real.sum((1, 2)).round().int()


def lstsq(A, B):
    solution, _, rank, _ = linalg.lstsq(A, B, rcond=RTOL, driver="gelsd")
    return solution, rank


def lstsq_by_pinv(A, B):
    X, rank = pinv(A)
    return X @ B, rank


def has_full_rank(A):
    return (linalg.matrix_rank(wide(A), rtol=2 * RTOL) == min(A.shape[-2:])).numpy()


def eigh(A):
    L, V = linalg.eigh(A)
    return *powers(L), weighted(V, ramp(L), V.mH)


def eigh_as_three_factors(A):
    L, V = linalg.eigh(A)
    return V, L, V.mH


def beyond_widest_gap(values):
    """1 for the values that are further from zero than the widest gap in their sizes, else 0."""
    sizes = torch.nn.functional.pad(values.detach().abs(), (1, 0)).sort().values
    # The factors choose among gaps that are equally wide.
    widest = (sizes.diff() * ramp(values) ** math.pi).argmax(1, keepdim=True)
    return (values.detach().abs() > sizes.gather(1, widest)).to(values.dtype)


def svd(A):
    U, S, Vh = linalg.svd(A, full_matrices=False)
    # The vectors of a zero value have no common sign.
    weights = ramp(S) * S.detach() / largest(S)
    return *powers(S), *(weighted(X, weights, Y) for X, Y in ((U, Vh), (U, U.mH), (Vh.mH, Vh)))


def has_its_vectors(A):
    """For a zero value of a long matrix, any vector serves, and each gives another gradient."""
    rank = linalg.matrix_rank(wide(A))
    return ((rank == min(A.shape[-2:])) | (A.size(-2) == A.size(-1))).numpy()


def eig(A):
    L, V = linalg.eig(A)
    return (weighted(V, (L / largest(A)[:, 0] / A.size(-1)).exp(), V.mH),)


def has_a_basis(A):
    return (linalg.cond(linalg.eig(wide(A / largest(A))).eigenvectors) < 1e3).numpy()


add("solve", lambda A, B: linalg.solve_ex(A, B)[:1], "solve_backward", suits=is_regular)
add("inv", lambda A: linalg.inv_ex(A)[:1], "inv_backward", suits=is_regular)
add("det", lambda A: (linalg.det(A),), "det_backward", reference=by_permutations, largest_side=5)
add("slogdet", lambda A: tuple(linalg.slogdet(A)), "slogdet_backward", suits=is_regular)
add("lu_factor", lu_factor, "lu_factor_backward", suits=is_regular)
add("lu", lu, square=False, suits=is_regular)
add(
    "lu_solve",
    lambda LU, pivots, B: (linalg.lu_solve(LU, pivots, B),),
    arguments=lambda A: (*linalg.lu_factor_ex(A)[:2], with_any_right_hand_sides(A)[1]),
)
add("cholesky", linalg.cholesky_ex, "cholesky_backward", positive, suits=is_regular)
add("cholesky_solve", OPS["cholesky_solve"].call, "cholesky_solve_backward")
add("cholesky_inverse", OPS["cholesky_inverse"].call)
add("solve_triangular", OPS["solve_triangular"].call, "solve_triangular_backward")
add("qr", qr, "qr_backward", square=False, suits=is_regular)
add("householder_product", OPS["householder_product"].call, square=False, largest_side=9)
add("ormqr", OPS["ormqr"].call, square=False, largest_side=5)
add("pinv", pinv, "pinv_backward", square=False)
# The kernel of lstsq's gradient leaves a batch to the formula if one matrix may lack full rank.
add(
    "lstsq_of_full_rank",
    lambda A, B: linalg.lstsq(A, B, driver="gels")[:1],
    "lstsq_backward",
    with_any_right_hand_sides,
    square=False,
    suits=has_full_rank,
)
add(
    "lstsq",
    lstsq,
    arguments=with_any_right_hand_sides,
    reference=lstsq_by_pinv,
    square=False,
)
# Beyond a side of 25, LAPACK divides and conquers, and gets small values right only by luck.
add("eigh", eigh, "eigh_backward", largest_side=25)
add("eigvalsh", lambda A: powers(linalg.eigvalsh(A)), "eigh_backward")
add("svd", svd, "svd_backward", square=False, suits=has_its_vectors, largest_side=25)
add("svdvals", lambda A: powers(linalg.svdvals(A)), "svd_backward", square=False)
add("eig", eig, suits=has_a_basis, largest_side=9)
add(
    "matrix_exp",
    OPS["matrix_exp"].call,
    "matrix_exp_backward",
    reference=by_series,
    largest_side=17,
)
add("bmm", OPS["bmm"].call, square=False, largest_side=17)

DECOMPOSITIONS = {
    "eigh": eigh_as_three_factors,
    "svd": lambda A: linalg.svd(A, full_matrices=False),
}
# What a loss may read of a decomposition.
READINGS = {
    "values": lambda U, S, Vh: S.square().sum(1),
    "span": lambda U, S, Vh: weighted(U, beyond_widest_gap(S), Vh),
    "turns": lambda U, S, Vh: weighted(U, ramp(S), Vh),
    "both": lambda U, S, Vh: weighted(U, S + S**3, Vh),
    # At a multiple of the identity, the vectors then have a cotangent of zero.
    "both_from_zero": lambda U, S, Vh: weighted(U, S * (S.square() - 1), Vh),
}
