"""The lane library works outside a kernel file, and without ATen's headers."""

import ctypes
import subprocess
from pathlib import Path

import torch

from aten_overlay.dropin.toolchain import INCLUDE


def test_a_solver_of_its_own(tmp_path):
    headers, library = tmp_path / "include", tmp_path / "solver.so"
    installed = Path(torch.__file__).with_name("include")
    headers.mkdir()
    for name in ("c10", "torch"):
        (headers / name).symlink_to(installed / name)
    flags = ["-std=c++20", "-shared", "-fPIC", "-DNDEBUG", "-DCPU_CAPABILITY=OUTSIDE"]
    source = Path(__file__).with_name("lane_library.cpp")
    links = [f"-L{installed.with_name('lib')}", "-lc10"]
    subprocess.run(
        ["c++", *flags, f"-I{INCLUDE}", f"-I{headers}", source, *links, "-o", library], check=True
    )

    torch.manual_seed(0)
    A, B = torch.randn(11, 3, 3).double(), torch.randn(11, 3).double()
    expected = torch.linalg.solve(A, B)
    pointers = (ctypes.c_void_p(x.data_ptr()) for x in (A, B))
    ctypes.CDLL(library).solve(*pointers, ctypes.c_int64(len(A)))
    torch.testing.assert_close(B, expected)
