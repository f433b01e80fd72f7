"""Finds NVIDIA's compiler where torch's builds look for it."""

import os
import re
import shutil

from .commands import run


def find_nvcc() -> str | None:
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    places = [f"{home}/bin/nvcc"] if home else ["nvcc", "/usr/local/cuda/bin/nvcc"]
    return next(filter(None, map(shutil.which, places)), None)


def cuda_release() -> int:
    """The major release of nvcc, or 0 if there is none."""
    nvcc = find_nvcc()
    found = re.search(r"release (\d+)", run(nvcc, "--version")) if nvcc else None
    return int(found[1]) if found else 0
