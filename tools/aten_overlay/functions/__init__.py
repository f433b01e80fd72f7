"""Matrix functions whose derivatives are exact at repeated values. This file loads no torch.

They are made of eigh and svd, so they work on every device and gain from enable().
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from torch import Tensor

ANY, SQUARE = "matrices", "square matrices"


class PolarResult(NamedTuple):
    U: "Tensor"
    H: "Tensor"


def _admit(name: str, A: "Tensor", shapes: str = SQUARE) -> None:
    """Checks A, and tells the compiler about the functions if it is tracing this call."""
    import torch

    if torch.compiler.is_compiling():
        from . import traced  # noqa: F401
    if not isinstance(A, torch.Tensor):
        raise TypeError(f"{name}: expected a tensor, got {type(A).__name__}")
    if not (A.is_floating_point() or A.is_complex()):
        raise RuntimeError(f"{name}: expected a floating point or complex tensor, got {A.dtype}")
    if A.dim() < 2 or (shapes == SQUARE and A.size(-2) != A.size(-1)):
        raise RuntimeError(f"{name}: expected {shapes}, got the shape {tuple(A.shape)}")


def map_eigenvalues(A: "Tensor", f: "Callable[[Tensor], Tensor]") -> "Tensor":
    """V diag(f(L)) V^H, for a Hermitian A = V diag(L) V^H of which the lower triangle is read.

    f takes the values, of shape (..., n), and returns that shape. It must treat them symmetrically,
    and may be called more than once. It may couple them, and use tensors that need gradients.
    First derivatives are exact at repeated values. A second derivative in A raises.
    """
    from . import maps

    _admit("map_eigenvalues", A)
    return maps.of_eigenvalues(A, f)


def map_singular_values(A: "Tensor", f: "Callable[[Tensor], Tensor]") -> "Tensor":
    """U diag(f(S)) V^H, for the reduced SVD A = U diag(S) V^H. See map_eigenvalues for f.

    At a singular value of zero the derivative is finite only if f keeps that value zero, and makes
    no other result depend on it to first order.
    """
    from . import maps

    _admit("map_singular_values", A, ANY)
    return maps.of_singular_values(A, f)


def polar(A: "Tensor", *, out: "tuple[Tensor, Tensor] | None" = None) -> PolarResult:
    """A = U H, where U has orthonormal columns, or rows if A is wide, and H is semidefinite."""
    from . import roots

    _admit("polar", A, ANY)
    result = roots.polar(A)
    return PolarResult(*(result if out is None else roots.deliver(result, out)))


def matrix_sqrth(A: "Tensor") -> "Tensor":
    """The positive semidefinite root of a Hermitian matrix, of which the lower triangle is read."""
    from . import roots

    _admit("matrix_sqrth", A)
    return roots.square_root(A)


def matrix_logh(A: "Tensor") -> "Tensor":
    """The logarithm of a positive definite matrix, of which the lower triangle is read."""
    from . import powers

    _admit("matrix_logh", A)
    return powers.logarithm(A)


def matrix_powh(A: "Tensor", exponent: "float | Tensor") -> "Tensor":
    """A real power of a Hermitian matrix, of which the lower triangle is read.

    A tensor of exponents broadcasts with the batch of A, and may need a gradient.
    """
    import torch

    from . import powers

    _admit("matrix_powh", A)
    if isinstance(exponent, torch.Tensor):
        if exponent.is_complex():
            raise RuntimeError(f"matrix_powh: expected a real exponent, got {exponent.dtype}")
    elif not isinstance(exponent, (int, float)):
        raise TypeError(
            f"matrix_powh: expected a number or a tensor as the exponent, "
            f"got {type(exponent).__name__}"
        )
    return powers.power(A, exponent)
