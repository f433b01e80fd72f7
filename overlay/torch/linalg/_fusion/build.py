"""Compiles kernels, with Inductor's compiler, flags and cache."""

import ctypes
import functools
import hashlib
import shlex
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, ClassVar

PACKAGE = Path(__file__).resolve().parent
# A wheel installs the headers with torch's own. In the overlay they lie as in PyTorch's sources.
INCLUDE = next(
    folder
    for folder in (PACKAGE.parents[1] / "include", PACKAGE.parents[2] / "aten/src")
    if folder.is_dir()
)
TYPES = {"float32": "float", "float64": "double"}
# The algorithms need IEEE arithmetic, whatever Inductor has been told to allow.
FLAGS = ["-fno-unsafe-math-optimizations", "-fno-finite-math-only", "-fsigned-zeros"]
FLAGS += ["-ffp-contract=off", "-fno-math-errno", "-fvisibility=hidden", "-g0"]
# Without this, GCC leaves the algorithms' lambdas out of a flattened step, and they lose its sizes.
FLAGS += ["-finline-limit=20000"]
SOURCE = """\
// {digest}
#ifndef CPU_CAPABILITY
#define CPU_CAPABILITY FUSED
#endif
#include <ATen/native/cpu/linalg_batched/{header}>
using namespace at::native::batched;
using V = Simd<{type}>;
extern "C" __attribute__((visibility("default"))) {function}
"""
RUN = """bool run(const int64_t* description, void* const* tensors, void (*work)(V*, int)) {
return FusedRun<V::value_type>(Description(description), tensors)(work);
}"""
failures: list[str] = []


@functools.cache
def digest() -> str:
    """Changes with the compiler and with the headers that its kernels include."""
    native = INCLUDE / "ATen/native"
    headers = [*native.glob("cpu/linalg_batched/*.h"), *native.glob("linalg_batched/**/*.h")]
    files = sorted(PACKAGE.glob("*.py")) + sorted(headers)
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in files)).hexdigest()[:16]


@functools.cache
def _cache() -> Any:
    from torch._inductor.codecache import CppCodeCache

    class Cache(CppCodeCache):
        cpp_compile_command_flags: ClassVar = {"include_pytorch": True}

    return Cache


def build(body: str, dtype: str) -> Callable[[int, int], bool] | None:
    """A function that takes the addresses of a description and of the tensors' pointers.

    If the kernel cannot be built, this returns None, and warns the first time.
    """
    parts = {
        "FusedRun.h": RUN,
        "FusedSteps.h": f"void work(V* slabs, int groups) {{\n{body}\n}}",
    }
    try:
        with ThreadPoolExecutor() as pool:
            loaders = [
                _cache().load_async(
                    SOURCE.format(digest=digest(), header=header, type=TYPES[dtype], function=text),
                    submit_fn=pool.submit,
                    extra_flags=(*FLAGS, shlex.quote(f"-I{INCLUDE}")),
                )
                for header, text in parts.items()
            ]
            run, work = loaders[0]().run, loaders[1]().work
    except (OSError, RuntimeError) as error:
        if not failures:
            warnings.warn(
                f"A fused kernel failed to build, so its ops run one by one: {str(error)[-2000:]}",
                stacklevel=1,
            )
        failures.append(str(error))
        return None
    run.argtypes, run.restype = [ctypes.c_void_p] * 3, ctypes.c_bool
    return lambda description, tensors: run(description, tensors, work)
