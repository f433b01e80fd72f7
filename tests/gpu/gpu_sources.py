"""The series' CUDA files, and the HIP that upstream's build makes of them."""

import shutil
import subprocess
import sys
from pathlib import Path

from patched import SERIES, TOUCHED, configure
from scenario import write

SOURCE_SUFFIXES = (".cpp", ".cu")
HEADER_SUFFIXES = (".h", ".cuh")


def cuda_files(suffixes=SOURCE_SUFFIXES + HEADER_SUFFIXES):
    """Those that the series edits or adds."""
    names = (name for name in (*TOUCHED, *SERIES.overlay) if "/cuda/" in name)
    return sorted(name for name in names if name.endswith(suffixes))


def hip_name(name):
    path = Path(name.replace("cuda", "hip").replace("CUDA", "HIP"))
    return path.with_suffix(".hip") if path.suffix == ".cu" else path


def hipify(tree, folder):
    """Runs build_amd.py on a copy of the series' CUDA files, and of all that they may include."""
    names = [
        *cuda_files(),
        "aten/src/ATen/cuda/CUDAConfig.h.in",
        "tools/amd_build/build_amd.py",
    ]
    wanted = [("torch/utils/hipify", ".py"), ("torch/_inductor/codegen", ".py")]
    for headers in ("c10/cuda", "aten/src/ATen/cuda", "aten/src/ATen/native/cuda"):
        wanted += [(headers, suffix) for suffix in HEADER_SUFFIXES]
    for under, suffix in wanted:
        names += [path.relative_to(tree) for path in (tree / under).rglob(f"*{suffix}")]
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(tree / name, folder / name)
    command = [sys.executable, "tools/amd_build/build_amd.py"]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    write(folder / "c10/hip/impl/hip_cmake_macros.h", "")
    return folder


def gpu_config(template, folder, *enabled):
    """The flag that puts another CUDAConfig.h or HIPConfig.h ahead of the default."""
    configure(template, folder / "ATen" / template.parent.name / template.stem, *enabled)
    return f"-I{folder}"
