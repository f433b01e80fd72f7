"""The CUDA toolkit that NVIDIA's wheels in ci/requirements.txt make up."""

from importlib.metadata import distribution
from pathlib import Path


def cuda_home() -> Path:
    """The folder that holds bin/nvcc, include/ and lib/. All the wheels unpack into it."""
    wheel = distribution("nvidia-cuda-nvcc")
    (nvcc,) = (file for file in wheel.files if file.parts[-2:] == ("bin", "nvcc"))
    return Path(wheel.locate_file(nvcc)).resolve().parents[1]
