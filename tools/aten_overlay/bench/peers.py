"""Other libraries' batched routines. Each peer gives a call for an op, or None if it lacks one."""

import ctypes
import functools
import importlib.metadata
import importlib.util
from collections.abc import Callable
from typing import Any

import torch

from . import peer_products
from .ops import OPS
from .systems import System

Call = Callable[[], Any]
# The ops that NumPy and JAX have in their linalg, with torch's arguments and results.
SAME_NAME = ("solve", "inv", "det", "slogdet", "cholesky", "qr", "eigh", "eigvalsh", "svd", "pinv")


def _numpy(op: str, system: System) -> Call | None:
    import numpy

    if op not in SAME_NAME:
        return None
    arguments = [tensor.numpy() for tensor in OPS[op].arguments(system)]
    return functools.partial(getattr(numpy.linalg, op), *arguments)


def _jax(op: str, system: System) -> Call | None:
    import jax
    import jax.scipy.linalg

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_platforms", "cpu")

    def lu_factor(A: Any) -> Any:
        LU, pivots, _ = jax.lax.linalg.lu(A)
        return LU, pivots + 1

    def lu_solve(LU: Any, pivots: Any, B: Any) -> Any:
        return jax.scipy.linalg.lu_solve((LU, pivots - 1), B)

    own = {"lu_factor": lu_factor, "lu_solve": jax.vmap(lu_solve)}
    own["lu"] = jax.vmap(jax.scipy.linalg.lu)
    if op not in (*own, *SAME_NAME):
        return None
    function = jax.jit(own.get(op) or getattr(jax.numpy.linalg, op))
    arguments = [jax.numpy.array(tensor.numpy()) for tensor in OPS[op].arguments(system)]
    return lambda: jax.block_until_ready(function(*arguments))


@functools.cache
def _mkl_library() -> ctypes.CDLL | None:
    try:
        files = importlib.metadata.files("mkl") or []
    except importlib.metadata.PackageNotFoundError:
        return None
    path = next(file for file in files if file.name.startswith("libmkl_rt.so"))
    mkl = ctypes.CDLL(str(path.locate()))
    mkl.MKL_Set_Threading_Layer(3)  # MKL_THREADING_GNU, which is torch's OpenMP
    return mkl


def _mkl_compact(op: str, system: System) -> Call | None:
    """Packs, computes without pivoting, and unpacks. Its buffers are made ahead of the clock."""
    mkl = _mkl_library()
    A, B = system.A, system.B
    if mkl is None or op not in ("lu_factor", "solve", "inv") or A.is_complex():
        return None
    mkl.MKL_Set_Num_Threads(torch.get_num_threads())
    row_major, left, no_transpose = 101, 141, 111
    upper, lower, non_unit, unit = 121, 122, 131, 132
    letter, real = ("s", ctypes.c_float) if A.dtype == torch.float32 else ("d", ctypes.c_double)
    batch, n, k = B.shape
    tail = (mkl.mkl_get_format_compact(), batch)

    def run(routine: str, *arguments: Any) -> None:
        pointers = [
            ctypes.c_void_p(x.data_ptr()) if isinstance(x, torch.Tensor) else x for x in arguments
        ]
        getattr(mkl, f"mkl_{letter}{routine}_compact")(row_major, *pointers, *tail)

    def addresses(x: torch.Tensor) -> torch.Tensor:
        return x.data_ptr() + torch.arange(batch) * x[0].nbytes

    lanes = 16
    packed_A, packed_B, work = (A.new_empty((batch + lanes) * n * cols) for cols in (n, k, n))
    result = torch.empty_like(B if op == "solve" else A)
    of_A, of_B, of_result = map(addresses, (A, B, result))
    info = torch.zeros(1, dtype=torch.int32)
    no_swaps = torch.arange(1, n + 1, dtype=torch.int32).expand(batch, n)

    def call() -> Any:
        run("gepack", n, n, of_A, n, packed_A, n)
        run("getrfnp", n, n, packed_A, n, info)
        if op == "solve":
            run("gepack", n, k, of_B, k, packed_B, k)
            for triangle, diagonal in ((lower, unit), (upper, non_unit)):
                flags = (left, triangle, no_transpose, diagonal)
                run("trsm", *flags, n, k, real(1), packed_A, n, packed_B, k)
            run("geunpack", n, k, of_result, k, packed_B, k)
            return result
        if op == "inv":
            run("getrinp", n, packed_A, n, work, work.numel(), info)
        run("geunpack", n, n, of_result, n, packed_A, n)
        return result if op == "inv" else (result, no_swaps)

    return call


def _mkl_products(op: str, system: System) -> Call | None:
    mkl = _mkl_library()
    if mkl is None:
        return None
    mkl.MKL_Set_Num_Threads(torch.get_num_threads())
    return peer_products.by_mkl(mkl, *OPS[op].arguments(system))


def peer_call(peer: str, op: str, system: System) -> tuple[Call, System] | None:
    """The peer's call and the system that it solves, if it is installed and has the op."""
    if op in peer_products.OPS and peer in ("mkl", "libxsmm"):
        if system.A.is_complex():
            return None
        product = (
            _mkl_products(op, system)
            if peer == "mkl"
            else peer_products.by_libxsmm(*OPS[op].arguments(system))
        )
        return (product, system) if product else None
    if peer == "libxsmm":
        return None
    if peer == "mkl":
        # Without pivoting it needs a dominant diagonal. Its time does not depend on the values.
        n = system.A.shape[-1]
        system = System(system.A + 4 * n * torch.eye(n), system.B)
    elif importlib.util.find_spec(peer) is None:
        return None
    call = {"numpy": _numpy, "jax": _jax, "mkl": _mkl_compact}[peer](op, system)
    return (call, system) if call else None
