"""Other libraries' batches of small real products. Results are allocated ahead of the clock."""

import ctypes
import ctypes.util
from collections.abc import Callable
from ctypes import byref, c_int, c_void_p

import torch
from torch import Tensor

# The benchmark's products of two row-major batches.
OPS = ("bmm", "bmm_vector", "bmm_tall")


def _real(x: Tensor) -> type[ctypes.c_float] | type[ctypes.c_double]:
    return ctypes.c_float if x.dtype == torch.float32 else ctypes.c_double


def by_mkl(mkl: ctypes.CDLL, A: Tensor, B: Tensor) -> Callable[[], Tensor]:
    (batch, m, k), n = A.shape, B.shape[-1]
    C, real = A.new_empty(batch, m, n), _real(A)
    gemm = getattr(mkl, f"cblas_{'s' if A.dtype == torch.float32 else 'd'}gemm_batch_strided")
    row_major, no_transpose = 101, 111
    a, b, c = ((c_void_p(x.data_ptr()), x.shape[-1], x[0].numel()) for x in (A, B, C))
    arguments = (
        row_major,
        no_transpose,
        no_transpose,
        m,
        n,
        k,
        real(1),
        *a,
        *b,
        real(0),
        *c,
        batch,
    )

    # The default argument keeps alive what the pointers point to.
    def call(operands: tuple[Tensor, Tensor] = (A, B)) -> Tensor:
        gemm(*arguments)
        return C

    return call


def by_libxsmm(A: Tensor, B: Tensor) -> Callable[[], Tensor] | None:
    """It takes LIBXSMM 1.17 as a shared library, and runs on one thread."""
    name = ctypes.util.find_library("xsmm")
    if name is None:
        return None
    (batch, m, k), n = A.shape, B.shape[-1]
    C, real = A.new_empty(batch, m, n), _real(A)
    gemm, precision = ctypes.CDLL(name).libxsmm_gemm_batch, int(A.dtype == torch.float32)
    # It is column-major, so it is given the transposed product.
    offsets = [torch.arange(batch, dtype=torch.int32) * x[0].numel() for x in (B, A, C)]
    b, a, c = ((c_void_p(x.data_ptr()), byref(c_int(x.shape[-1]))) for x in (B, A, C))
    arguments = (
        precision,
        precision,
        b"N",
        b"N",
        n,
        m,
        k,
        byref(real(1)),
        *b,
        *a,
        byref(real(0)),
        *c,
    )

    # The default argument keeps alive what the pointers point to.
    def call(operands: tuple[Tensor, Tensor] = (A, B)) -> Tensor:
        gemm(*arguments, 0, 4, *(c_void_p(x.data_ptr()) for x in offsets), batch)
        return C

    return call
