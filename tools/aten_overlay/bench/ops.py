"""All the benchmarked ops, and the check of their results."""

import importlib
from typing import Any

import torch

from . import families
from .op import Op
from .systems import System

WORST_RATIO = 30
OPS: dict[str, Op] = {
    name: op
    for module in families.MODULES
    for name, op in importlib.import_module(f"{families.__name__}.{module.stem}").OPS.items()
}


def tensors_of(result: Any) -> tuple[Any, ...]:
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def worst_ratio(op: Op, system: System, result: Any) -> float:
    """Over up to 256 matrices, spread from the batch's first to its last. NaN stays NaN."""
    batch = len(system.A)
    picks = torch.linspace(0, batch - 1, min(batch, 256), dtype=torch.float64).long()
    parts = [torch.as_tensor(part)[picks].cpu() for part in tensors_of(result)]
    sample = System(system.A[picks].cpu(), system.B[picks].cpu())
    return float(op.ratio(sample, parts if len(parts) > 1 else parts[0]).max())
