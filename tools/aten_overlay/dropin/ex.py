"""eigh_ex and svd_ex, which a stock torch lacks. A wheel from the series has them in linalg."""

from collections.abc import Callable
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


def _with_info(name: str, values: int, check_errors: bool, *args: Any, **kwargs: Any) -> Any:
    """The results of torch.linalg's op, then info, which is read off the result `values`."""
    torch = import_torch()
    if built_in := getattr(torch.linalg, f"{name}_ex", None):
        return built_in(*args, **kwargs, check_errors=check_errors)

    def call(function: Callable[..., Any]) -> Any:
        prepare_hooks()
        torch.ops.aten_overlay.set_next_call_is_ex(True)
        try:
            return function(*args, **kwargs)
        finally:
            torch.ops.aten_overlay.set_next_call_is_ex(False)

    # A compiled graph would keep the op and drop what surrounds it.
    run = torch.compiler.disable(call) if torch.compiler.is_compiling() else call
    results = run(getattr(torch.linalg, name))
    info = results[values].isnan().any(-1).int().contiguous()
    if check_errors:
        torch.ops.aten._linalg_check_errors(info, f"linalg.{name}_ex", is_matrix=info.dim() == 0)
    return (*results, info)


def eigh_ex(A: "Tensor", UPLO: str = "L", *, check_errors: bool = False) -> EighResult:
    """As torch.linalg.eigh, but a matrix that fails gets NaN and an `info` of 1, not an error."""
    return EighResult(*_with_info("eigh", 0, check_errors, A, UPLO))


def svd_ex(
    A: "Tensor",
    full_matrices: bool = True,
    *,
    driver: str | None = None,
    check_errors: bool = False,
) -> SvdResult:
    """As torch.linalg.svd, but a matrix that fails gets NaN and an `info` of 1, not an error."""
    return SvdResult(*_with_info("svd", 1, check_errors, A, full_matrices, driver=driver))
