"""Tells a stock torch's compiler what the overlay changes."""

import functools
import runpy
from typing import Any

from .toolchain import OVERLAY

CACHE_TAG = "+aten-overlay"


@functools.cache
def _fake_lstsq() -> Any:
    return runpy.run_path(str(OVERLAY / "torch/linalg/_lstsq_shapes.py"))["fake_lstsq"]


def turn(on: bool) -> None:
    import torch
    from torch._subclasses.fake_impls import op_implementations_dict as rules
    from torch.compiler import config

    # A release that has a rule of its own keeps it.
    lstsq = torch.ops.aten.linalg_lstsq.default
    if on:
        rules.setdefault(lstsq, _fake_lstsq())
    elif rules.get(lstsq) is _fake_lstsq():
        del rules[lstsq]

    # The cache on disk holds backward graphs, which are traced from stock's formulas or from ours.
    if hasattr(config, "cache_key_tag"):
        config.cache_key_tag = config.cache_key_tag.removesuffix(CACHE_TAG) + CACHE_TAG * on
