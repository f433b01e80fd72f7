"""Tells a stock torch's compiler what the overlay changes."""

import functools
import runpy
from typing import Any

from .toolchain import OVERLAY

# Its number rises whenever a cached graph could name an op that another release lacks.
CACHE_TAG = "+aten-overlay.2"


@functools.cache
def _imported(name: str) -> dict[str, Any]:
    """A file that a wheel has in torch.linalg."""
    return runpy.run_path(str(OVERLAY / "torch/linalg" / name))


def turn(on: bool) -> None:
    import torch
    from torch._subclasses.fake_impls import op_implementations_dict as rules
    from torch.compiler import config

    _imported("_deferred_gradients.py")
    fake_lstsq = _imported("_lstsq_shapes.py")["fake_lstsq"]

    # A release that has a rule of its own keeps it.
    lstsq = torch.ops.aten.linalg_lstsq.default
    if on:
        rules.setdefault(lstsq, fake_lstsq)
    elif rules.get(lstsq) is fake_lstsq:
        del rules[lstsq]

    # The cache on disk holds backward graphs, which are traced from stock's formulas or from ours.
    if hasattr(config, "cache_key_tag"):
        config.cache_key_tag = config.cache_key_tag.removesuffix(CACHE_TAG) + CACHE_TAG * on
