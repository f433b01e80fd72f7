"""The results of lstsq for fake tensors, so that torch.compile keeps it in one graph."""

from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import DynamicOutputShapeException


def fake_lstsq(
    fake_mode: Any,
    func: Any,
    A: Tensor,
    B: Tensor,
    rcond: float | None = None,
    *,
    driver: str | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Raises for a call whose shapes depend on the data, and for an empty or ill-formed one.

    gelsd and gelss give a tall batch residuals only if all of it has full rank.
    """
    drivers = ("gelsy", "gels", "gelsd", "gelss") if A.device.type == "cpu" else ("gels",)
    driver = drivers[0] if driver is None else driver.lower()
    if A.dim() < 2 or A.dtype != B.dtype or A.device != B.device or driver not in drivers:
        raise DynamicOutputShapeException(func)
    *own_batch, m, n = A.shape
    vectors = B.shape == A.shape[:-1]
    sides = (*B.shape, 1) if vectors else B.shape
    by_svd = driver in ("gelsd", "gelss")
    if len(sides) != A.dim() or sides[-2] != m or A.numel() * B.numel() == 0 or (by_svd and m > n):
        raise DynamicOutputShapeException(func)

    batch, k = torch.broadcast_shapes(own_batch, sides[:-2]), sides[-1]
    real = A.dtype.to_real()
    with fake_mode:
        # The solution is the top of a column-major matrix that had room for B.
        X = A.new_empty((*batch, k, torch.sym_max(m, n))).mT[..., :n, :]
        X = X.squeeze(-1) if vectors else X
        return (
            A.new_empty_strided(X.shape, X.stride()),
            A.new_empty((*batch, k) if driver == "gels" and m > n else (0,), dtype=real),
            A.new_empty(own_batch if driver != "gels" else (0,), dtype=torch.int64),
            A.new_empty((*own_batch, m) if by_svd else (0,), dtype=real),
        )
