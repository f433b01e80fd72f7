"""overlay/test on each other instruction set that this CPU runs. The rest are compiled."""

import os
import platform
import subprocess
import sys

import pytest
import torch
from torch.utils.cpp_extension import include_paths

from aten_overlay.dropin.toolchain import ISA_FLAGS, NATIVE, compile_flags
from scenario import REPOSITORY

WIDEST_FIRST = list(ISA_FLAGS) if platform.machine() == "x86_64" else []
OWN = torch.backends.cpu.get_cpu_capability()


@pytest.mark.parametrize("isa", [isa for isa in WIDEST_FIRST if isa != OWN])
def test_instruction_set(isa, tmp_path):
    if WIDEST_FIRST.index(isa) < WIDEST_FIRST.index(OWN):
        includes = [f"-isystem{path}" for path in include_paths()]
        for source in NATIVE.glob("cpu/linalg_batched/*.cpp"):
            command = ["c++", "-std=c++20", *compile_flags(isa), *includes, "-c", source]
            subprocess.run(command, cwd=tmp_path, check=True)
        return
    program = (
        f"import sys, pytest, torch; assert torch.backends.cpu.get_cpu_capability() == '{isa}';"
        "sys.exit(pytest.main(['-q', '-p', 'no:cacheprovider', 'overlay/test']))"
    )
    env = os.environ | {"ATEN_CPU_CAPABILITY": isa.lower()}
    subprocess.run([sys.executable, "-c", program], cwd=REPOSITORY, env=env, check=True)
