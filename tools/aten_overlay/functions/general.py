"""Functions of general square matrices, and matrix equations. This file loads no torch."""

from typing import TYPE_CHECKING, NamedTuple

from .calls import call

if TYPE_CHECKING:
    from torch import Tensor


class SchurResult(NamedTuple):
    T: "Tensor"
    Z: "Tensor"


def schur(A: "Tensor", output: str = "real") -> SchurResult:
    """A = Z T Z^H, where Z is unitary and T is upper triangular. It has no derivative.

    A real T has a 2x2 block on its diagonal for each complex pair of eigenvalues. With
    output="complex", or for a complex A, both results are complex and there are no blocks.
    """
    if output not in ("real", "complex", "r", "c"):
        raise ValueError(f"schur: expected 'real' or 'complex' as the output, got {output!r}")
    kernel = "primary.ComplexSchur" if output[0] == "c" else "primary.Schur"
    return SchurResult(*call(kernel, A))


def matrix_sqrt(A: "Tensor") -> "Tensor":
    """The principal square root, whose eigenvalues have no negative real part.

    A real A gives a real root. It raises LinAlgError if A has a negative eigenvalue that is no part
    of a half turn, or a defective eigenvalue of zero.
    """
    root: Tensor = call("primary.SquareRoot", A)
    return root


def matrix_log(A: "Tensor") -> "Tensor":
    """The principal logarithm, whose eigenvalues have imaginary parts between -pi and pi.

    A real A gives a real logarithm. It raises LinAlgError if A has a negative eigenvalue that is no
    part of a half turn, or is singular.
    """
    logarithm: Tensor = call("primary.Logarithm", A)
    return logarithm


def solve_sylvester(A: "Tensor", B: "Tensor", C: "Tensor") -> "Tensor":
    """X with A X + X B = C. It raises LinAlgError if A and -B share an eigenvalue."""
    X: Tensor = call("equations.Sylvester", A, B, C)
    return X


def solve_discrete_lyapunov(A: "Tensor", Q: "Tensor") -> "Tensor":
    """X with A X A^H - X + Q = 0. A need not be stable, but the solution has to be unique."""
    X: Tensor = call("equations.Lyapunov", A, Q)
    return X


def solve_discrete_are(A: "Tensor", B: "Tensor", Q: "Tensor", R: "Tensor") -> "Tensor":
    """The stabilising X with A^H X A - X - A^H X B inv(R + B^H X B) B^H X A + Q = 0.

    Only the Hermitian parts of Q and R count. It computes in double precision, and raises
    LinAlgError if there is no such X.
    """
    X: Tensor = call("equations.Riccati", A, B, Q, R, 0.0)
    return X
