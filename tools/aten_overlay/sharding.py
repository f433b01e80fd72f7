"""Sharding rules that keep a DTensor's batch where it is. This file loads no torch."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

# From an op's arguments: for each dimension of its tensors that may stay sharded, that
# dimension in each result. None stands for a result that is empty, and so replicated.
Dims = Callable[..., Iterable[tuple[int, Sequence[int | None]]]]


def _batch(A: Any, *has_batch: bool) -> Iterable[tuple[int, Sequence[int | None]]]:
    return [(d, [d if has else None for has in has_batch]) for d in range(A.ndim - 2)]


def _lstsq(A: Any, B: Any, rcond: Any = None, driver: str | None = None) -> Any:
    default = "gelsy" if A.mesh.device_type == "cpu" else "gels"
    driver, is_tall = (driver or default).lower(), A.shape[-2] > A.shape[-1]
    has_batch = True, is_tall and driver != "gelsy", driver != "gels", driver in ("gelsd", "gelss")
    return [(d, dims) for d, dims in _batch(A, *has_batch) if A.shape[d] == B.shape[d]]


def _diagonal(A: Any, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Any:
    kept = [d for d in range(A.ndim) if d not in (dim1 % A.ndim, dim2 % A.ndim)]
    return [(d, [place]) for place, d in enumerate(kept)]


def _diag_embed(x: Any, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Any:
    ndim = x.ndim + 1
    kept = [d for d in range(ndim) if d not in (dim1 % ndim, dim2 % ndim)]
    return [(place, [d]) for place, d in enumerate(kept)]


RULES: dict[str, Dims] = {
    "_linalg_svd": lambda A, full=False, uv=True, **_: _batch(A, uv, True, uv),
    "_linalg_eigh": lambda A, uplo="L", vectors=True: _batch(A, True, vectors),
    "linalg_qr": lambda A, mode="reduced": _batch(A, mode != "r", True),
    "linalg_lu": lambda A, pivot=True: _batch(A, pivot, True, True),
    "_linalg_eigvals": lambda A: _batch(A, True),
    "linalg_eigvals": lambda A: _batch(A, True),
    "linalg_lstsq": _lstsq,
    "_linalg_check_errors": lambda info, *_, **__: [(d, []) for d in range(info.ndim)],
    **dict.fromkeys(("tril", "tril_", "triu", "triu_"), lambda A, diagonal=0: _batch(A, True)),
    "diagonal": _diagonal,
    "diag_embed": _diag_embed,
}


@functools.cache
def register_sharding_rules() -> None:
    """Lets DTensors that are sharded along a batch go through torch.linalg with no communication.

    Torch gathers the whole batch on every rank for these ops, or has no rule for them. Each
    rank now checks its own matrices, so a singular one raises only on the rank that holds it.
    Call this before the first op, since torch remembers what it chose for a shape.
    """
    import torch
    from torch.distributed.tensor import DTensor, Replicate, Shard
    from torch.distributed.tensor._op_schema import RuntimeSchemaInfo
    from torch.distributed.tensor.experimental import register_sharding

    def rule(dims: Dims, results: int, *args: Any, **kwargs: Any) -> list[Any]:
        inputs = sum(hasattr(arg, "placements") for arg in args)
        choices = [([Replicate()] * results, [Replicate()] * inputs)]
        for source, targets in dims(*args, **kwargs):
            outputs = [Replicate() if d is None else Shard(d) for d in targets]
            choices.append((outputs, [Shard(source)] * inputs))
        return choices

    propagator = DTensor._op_dispatcher.sharding_propagator
    for name, dims in RULES.items():
        op = getattr(torch.ops.aten, name).default
        # Later releases have a second table of rules, which would come first.
        vars(propagator).get("op_single_dim_strategy_funcs", {}).pop(op, None)
        register_sharding(op)(functools.partial(rule, dims, len(op._schema.returns)))
        # Torch remembers a choice and its shapes by the tensors and the integers alone, unless it
        # is told that every other argument counts too.
        keywords = [argument.name for argument in op._schema.arguments if argument.kwarg_only]
        propagator.op_to_schema_info[op] = RuntimeSchemaInfo(1, keywords or None, needs_pytree=True)
