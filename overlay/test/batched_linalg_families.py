# Owner(s): ["module: linear algebra"]
"""The kinds of matrix that programs hold, as opposed to Gaussian ones.

A family takes a Draw, and returns its matrices in double precision.
"""

import math
from dataclasses import dataclass

import torch
from torch import linalg

FAMILIES = {}


@dataclass
class Draw:
    count: int
    m: int
    n: int
    dtype: torch.dtype

    @property
    def precise(self):
        return torch.complex128 if self.dtype.is_complex else torch.float64

    @property
    def side(self):
        return max(self.m, self.n)

    def randn(self, *shape):
        return torch.randn(self.count, *shape, dtype=self.precise)

    def rand(self, *shape):
        return torch.rand(self.count, *shape, dtype=torch.float64)

    def integers(self, *shape):
        real, imag = torch.randint(-9, 10, (2, self.count, *shape), dtype=torch.float64)
        return torch.complex(real, imag) if self.dtype.is_complex else real

    def orthogonal(self):
        return linalg.qr(self.randn(self.side, self.side)).Q

    def offsets(self):
        return torch.arange(self.side)[:, None] - torch.arange(self.side)

    def grades(self, size):
        """Falling, rising or shuffled factors that span up to six decades."""
        falling = 10 ** (-6 * self.rand(1) * torch.linspace(0, 1, size))
        order = torch.arange(self.count)[:, None] % 3
        shuffled = falling.gather(1, self.rand(size).argsort())
        return torch.where(order == 0, falling, torch.where(order == 1, falling.flip(1), shuffled))

    def with_spectrum(self, values):
        Q = self.orthogonal()
        return (Q * values[:, None]) @ Q.mH

    def two_of(self, size):
        return self.rand(size).argsort()[:, [0, -1]].T


def family(make):
    FAMILIES[make.__name__] = make
    return make


@family
def gaussian(d):
    return d.randn(d.m, d.n)


@family
def rotation(d):
    return d.orthogonal()


@family
def small_rotation(d):
    X = d.randn(d.side, d.side) * 10 ** (-9 * d.rand(1, 1))
    eye = torch.eye(d.side)
    return linalg.solve(eye + X - X.mH, eye - X + X.mH)


@family
def reflection(d):
    v = d.randn(d.side, 1)
    return torch.eye(d.side) - 2 * v @ v.mH / (v.mH @ v)


@family
def permutation(d):
    return torch.eye(d.side)[d.rand(d.side).argsort()] * (d.rand(d.side, 1) - 0.2).sign()


@family
def repeated_spectrum(d):
    return d.with_spectrum((4 * d.rand(d.side)).floor() - 1.5)


@family
def clustered_spectrum(d):
    width = torch.finfo(d.dtype).eps * 1000 ** d.rand(1)
    return d.with_spectrum(1 + width * d.rand(d.side))


@family
def skew(d):
    X = d.randn(d.side, d.side)
    return X - X.mH


@family
def toeplitz(d):
    return (0.99 * d.rand(1, 1)) ** d.offsets().abs()


@family
def band(d):
    steps = d.offsets()
    return d.integers(3)[:, (steps + 1).clamp(0, 2)] * (steps.abs() <= 1)


@family
def circulant(d):
    return d.randn(d.side)[:, d.offsets() % d.side]


@family
def fourier(d):
    k = torch.arange(d.side, dtype=torch.float64)
    F = torch.exp(-2j * math.pi * k[:, None] * k / d.side)
    return (F if d.dtype.is_complex else F.real + F.imag).expand(d.count, -1, -1)


@family
def laplacian(d):
    edges = (d.rand(d.side, d.side) < d.rand(1, 1)).double().triu(1)
    edges = edges + edges.mT
    return edges.sum(-1).diag_embed() - edges


@family
def gram(d):
    X = d.randn(d.side + 2, d.side)
    return X.mH @ X


@family
def covariance_of_mixed_units(d):
    X = d.randn(4 * d.side, d.side) * d.grades(d.side)[:, None]
    return X.mH @ X


@family
def kernel(d):
    x = d.rand(d.side, 1) * d.side * 10 ** (2 * d.rand(1, 1) - 1)
    return torch.exp(-((x - x.mT) ** 2)) + 1e-4 * torch.eye(d.side)


@family
def graded_rows(d):
    return d.randn(d.m, d.n) * d.grades(d.m)[:, :, None]


@family
def graded_columns(d):
    return d.randn(d.m, d.n) * d.grades(d.n)[:, None]


@family
def small_integers(d):
    return d.integers(d.m, d.n) * (d.rand(d.m, d.n) < 0.4 + d.rand(1, 1))


@family
def low_rank(d):
    inner = max(1, min(d.m, d.n) // 2)
    return d.randn(d.m, inner) @ d.randn(inner, d.n)


@family
def constant(d):
    return d.randn(1, 1).expand(-1, d.m, d.n)


@family
def repeated_row(d):
    A, (row, other), each = d.randn(d.m, d.n), d.two_of(d.m), torch.arange(d.count)
    A[each, row] = A[each, other]
    return A


@family
def repeated_column(d):
    return repeated_row(Draw(d.count, d.n, d.m, d.dtype)).mT


@family
def multiple_of_a_row(d):
    A, (row, other), each = d.integers(d.m, d.n), d.two_of(d.m), torch.arange(d.count)
    A[each, row] = A[each, other] * torch.randint(2, 6, (d.count, 1))
    return A


@family
def zero_rows(d):
    return d.randn(d.m, d.n) * (d.rand(d.m, 1) < 0.7)


# These stay integers, on which their exact singularity depends.
INTEGER_FAMILIES = ("band", "laplacian", "small_integers", "multiple_of_a_row")


def draw(name, d):
    """A family at scales that are no power of two: most within 1,000 of 1, some far off."""
    A = FAMILIES[name](d)[:, : d.m, : d.n].to(d.precise)
    if name in INTEGER_FAMILIES:
        return (A * (1 + 2 * torch.randint(0, 50, (d.count, 1, 1)))).to(d.dtype)
    decades = torch.where(d.rand(1, 1) < 0.8, 3, 0.55 * math.log10(torch.finfo(d.dtype).max))
    return (A * 10 ** (decades * (2 * d.rand(1, 1) - 1))).to(d.dtype)


def exactly_tied(d):
    """Diagonal, with at most three different entries. A third are multiples of the identity."""
    kinds = torch.arange(d.count)[:, None] % 3
    values = (d.rand(d.side) * (kinds + 1)).floor()
    A = (1 - values).diag_embed()[:, : d.m, : d.n]
    return (A * 10 ** (12 * d.rand(1, 1) - 6)).to(d.dtype)


def not_finite(d):
    """Well-conditioned matrices, each with one NaN or Inf, on the diagonal or below it."""
    A = (d.randn(d.m, d.n) / (4 * d.side) + torch.eye(d.m, d.n)).to(d.dtype)
    for index, matrix in enumerate(A):
        column = int(torch.randint(min(d.m, d.n), ()))
        row = column if index % 2 else int(torch.randint(column, d.m, ()))
        matrix[row, column] = (math.nan, math.inf, -math.inf)[index % 3]
    return A
