"""The two places where the MPS kernels can run: a Mac's GPU, and the emulator."""

import ctypes
import platform
import re
import subprocess
from pathlib import Path

import torch

from batched_linalg_utils import as_tuple
from scenario import REPOSITORY, pinned_source, write

EMULATOR = Path(__file__).with_name("emulator")
SOURCES = REPOSITORY / "overlay/aten/src"
SHADER = SOURCES / "ATen/native/mps/kernels/Lu.metal"


def kernel_table(shader):
    """C++ that calls each kernel with what the attributes of its parameters ask for."""

    def argument(kind, attribute):
        if not attribute.startswith("buffer"):
            return f"builtins.{attribute}"
        pointer = f"static_cast<{kind[:-1]}*>(emulator::{attribute})"
        return f"*{pointer}" if kind.endswith("&") else pointer

    callers, rows = "", ""
    for name, parameters in re.findall(r"kernel void (\w+)\((.*?)\) \{", shader, re.DOTALL):
        found = re.findall(r"(\w[^,]*) \w+ \[\[(.*?)\]\]", parameters)
        call = f"{name}({', '.join(argument(*parameter) for parameter in found)})"
        callers += f"void call_{name}(emulator::Builtins builtins) {{ {call}; }}\n"
        rows += f'{{"{name}", call_{name}}}, '
    return f"{callers}const emulator::Kernel emulator::kernels[] = {{{rows}{{}}}};\n"


def build(folder):
    header = "ATen/native/mps/MetalShaderLibrary.h"
    write(folder / header, (pinned_source() / "aten/src" / header).read_bytes())
    # The encoding is the one in which the pin passes a shader to Metal.
    table = kernel_table(SHADER.read_text(encoding="ascii"))
    write(folder / "Shader.cpp", f'#include "{SHADER}"\n{table}')

    def compiler(*arguments):
        flags = ["-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra", "-Werror"]
        includes = [f"-I{path}" for path in (folder, EMULATOR, SOURCES)]
        subprocess.run(["c++", *flags, *includes, *arguments], cwd=folder, check=True)

    metal = ["-std=c++14", "-pedantic", "-Wdouble-promotion", "-Wno-attributes"]
    metal += ["-fno-exceptions", "-fno-rtti", "-fno-builtin", "-ffp-contract=off"]
    hooks = ["-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0"]
    compiler("-c", "-O1", *metal, *hooks, "Shader.cpp")
    compiler("-c", "-O2", "-std=c++17", EMULATOR / "Gpu.cpp")
    installed = Path(torch.__file__).parent
    # A stub's table of kernels is private.
    host = ["-std=c++20", "-fno-access-control", "-isystem", installed / "include"]
    if platform.machine() == "x86_64":  # A stub is called with a kernel for each of these.
        host += ["-DHAVE_AVX2_CPU_DEFINITION", "-DHAVE_AVX512_CPU_DEFINITION"]
    compiler("-c", *host, EMULATOR / "Host.cpp")
    libraries = [f"-L{installed / 'lib'}", "-ltorch_cpu", "-lc10", "-Wl,--no-undefined"]
    compiler("-shared", "-o", "emulator.so", "Shader.o", "Gpu.o", "Host.o", *libraries)
    return folder / "emulator.so"


class Emulator:
    def __init__(self, folder):
        self.library = ctypes.CDLL(str(build(folder)))
        self.dispatches = 0

    def run(self, function, *tensors, threads=1024, sabotage=(0, 0), switch=True):
        """As Mac.run. `threads` is the most that a threadgroup may have."""
        copies = [x.clone() for x in tensors]
        self.library.start(threads, *sabotage, switch)
        try:
            results = as_tuple(function(*copies))
        finally:
            self.dispatches = self.library.stop()
        assert (self.dispatches > 0) == (switch and tensors[0].numel() > 0)
        return tuple(x.detach() for x in results)


class Mac:
    def run(self, function, *tensors, switch=True):
        """Calls `function` on the device's copies of `tensors`, and returns a tuple on the CPU."""
        before = torch.ops.batched_linalg.set_unproven_gpu_routes(switch)
        try:
            results = as_tuple(function(*(x.to("mps") for x in tensors)))
        finally:
            torch.ops.batched_linalg.set_unproven_gpu_routes(before)
        return tuple(x.detach().cpu() for x in results)
