"""The parts in which a batch goes to the GPU's libraries."""

import subprocess

import pytest

from aten_overlay.dropin.toolchain import INCLUDE

PROGRAM = """
#include <ATen/native/cuda/linalg/SplitBatch.h>
#include <iostream>
int main() {
  for (int64_t size; std::cin >> size; std::cout << "\\n")
    at::native::split_batch(size, [](int64_t first, int n) { std::cout << first << "+" << n << " "; });
}
"""
WHOLE = {0: "", 1: "0+1", 65535: "0+65535"}
PARTS = {
    "USE_ROCM": WHOLE | {65536: "0+65535 65535+1", 131070: "0+65535 65535+65535"},
    "USE_CUDA": WHOLE | {65536: "0+65536", 2**31: f"0+{2**31 - 1} {2**31 - 1}+1"},
}


@pytest.mark.parametrize("build", PARTS)
def test_parts(build, tmp_path):
    command = ["c++", "-Wall", "-Werror", f"-D{build}", f"-I{INCLUDE}", "-xc++", "-"]
    subprocess.run(command, input=PROGRAM, text=True, cwd=tmp_path, check=True)
    said = subprocess.check_output(
        tmp_path / "a.out", input=" ".join(map(str, PARTS[build])), text=True
    )
    assert [line.strip() for line in said.splitlines()] == list(PARTS[build].values())
