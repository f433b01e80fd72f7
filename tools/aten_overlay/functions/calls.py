"""The way from a public function to its kernel. This file loads no torch."""

import functools
import pkgutil
from typing import Any


@functools.cache
def _runner(kernel: str) -> Any:
    return pkgutil.resolve_name(f"{__package__}.{kernel}").run


def run(kernel: str, *arguments: Any) -> Any:
    return _runner(kernel)(*arguments)


def call(kernel: str, *arguments: Any) -> Any:
    """Runs a Kernel of this package, which is named as "module.Class"."""
    import torch

    if torch.compiler.is_compiling():
        from . import traced  # noqa: F401

        return run(kernel, *arguments)
    return _runner(kernel)(*arguments)
