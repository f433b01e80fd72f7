"""eigh_ex and svd_ex, which a stock torch lacks. A wheel from the series has them in linalg."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .switch import import_torch, prepare_hooks

if TYPE_CHECKING:
    from torch import Tensor


class EighResult(NamedTuple):
    eigenvalues: "Tensor"
    eigenvectors: "Tensor"
    info: "Tensor"


class SvdResult(NamedTuple):
    U: "Tensor"
    S: "Tensor"
    Vh: "Tensor"
    info: "Tensor"


def with_info(name: str, results: Sequence["Tensor"], check_errors: bool) -> tuple["Tensor", ...]:
    """The results of eigh or svd, and then info, which is read off the values."""
    values = results[0 if name == "eigh" else 1]
    info = values.isnan().any(-1).int().contiguous()
    if check_errors:
        check = import_torch().ops.aten._linalg_check_errors
        check(info, f"linalg.{name}_ex", is_matrix=info.dim() == 0)
    return (*results, info)


def run(name: str, A: "Tensor", check_errors: bool, **options: Any) -> tuple["Tensor", ...]:
    torch = import_torch()
    prepare_hooks()
    torch.ops.aten_overlay.set_next_call_is_ex(True)
    try:
        results = getattr(torch.linalg, name)(A, **options)
    finally:
        torch.ops.aten_overlay.set_next_call_is_ex(False)
    return with_info(name, results, check_errors)


def _call(name: str, A: "Tensor", check_errors: bool, **options: Any) -> Any:
    torch = import_torch()
    if hasattr(torch.linalg, f"{name}_ex"):
        return getattr(torch.linalg, f"{name}_ex")(A, **options, check_errors=check_errors)
    if torch.compiler.is_compiling():
        from .traced_ex import trace

        return trace(name, A, check_errors, **options)
    return run(name, A, check_errors, **options)


def eigh_ex(A: "Tensor", UPLO: str = "L", *, check_errors: bool = False) -> EighResult:
    """As torch.linalg.eigh, but a matrix that fails gets NaN and an `info` of 1, not an error."""
    return EighResult(*_call("eigh", A, check_errors, UPLO=UPLO))


def svd_ex(
    A: "Tensor",
    full_matrices: bool = True,
    *,
    driver: str | None = None,
    check_errors: bool = False,
) -> SvdResult:
    """As torch.linalg.svd, but a matrix that fails gets NaN and an `info` of 1, not an error."""
    return SvdResult(*_call("svd", A, check_errors, full_matrices=full_matrices, driver=driver))
