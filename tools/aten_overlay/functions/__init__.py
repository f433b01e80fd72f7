"""Matrix functions whose derivatives are exact at repeated values. This file loads no torch.

They are made of eigh and svd, so they work on every device and gain from enable().
"""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from torch import Tensor


class PolarResult(NamedTuple):
    U: "Tensor"
    H: "Tensor"


def _check(name: str, A: "Tensor", square: bool = True) -> None:
    if not (A.is_floating_point() or A.is_complex()):
        raise RuntimeError(f"{name}: expected a floating point or complex tensor, got {A.dtype}")
    if A.dim() < 2 or A.size(-2) < A.size(-1) or (square and A.size(-2) != A.size(-1)):
        kind = "square matrices" if square else "matrices with at least as many rows as columns"
        raise RuntimeError(f"{name}: expected {kind}, got the shape {tuple(A.shape)}")


def polar(A: "Tensor", *, out: "tuple[Tensor, Tensor] | None" = None) -> PolarResult:
    """A = U H, where U has orthonormal columns and H is positive semidefinite."""
    from . import roots

    _check("polar", A, square=False)
    result = roots.polar(A)
    return PolarResult(*(result if out is None else roots.deliver(result, out)))


def matrix_sqrth(A: "Tensor") -> "Tensor":
    """The positive semidefinite root of a Hermitian matrix, of which the lower triangle is read."""
    from . import roots

    _check("matrix_sqrth", A)
    return roots.square_root(A)


def matrix_logh(A: "Tensor") -> "Tensor":
    """The logarithm of a positive definite matrix, of which the lower triangle is read."""
    from . import powers

    _check("matrix_logh", A)
    return powers.logarithm(A)


def matrix_powh(A: "Tensor", exponent: float) -> "Tensor":
    """A real power of a Hermitian matrix, of which the lower triangle is read."""
    from . import powers

    _check("matrix_powh", A)
    if not isinstance(exponent, int | float):
        raise TypeError(
            f"matrix_powh: expected a number as the exponent, got {type(exponent).__name__}"
        )
    return powers.power(A, exponent)
