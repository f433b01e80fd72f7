"""python builder.py ARGUMENTS: runs torch's extension builder, on its arguments as JSON.

It is a process of its own because the builder wants ninja on PATH and writes to stdout.
"""

import json
import os
import resource
import shlex
import sys


def main() -> None:
    import ninja
    from torch.utils import cpp_extension

    arguments = json.loads(sys.argv[1])
    os.environ["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), ninja.BIN_DIR])
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    jobs = os.environ.setdefault("MAX_JOBS", str(cores))
    os.environ.pop("NINJA_STATUS", None)
    os.environ.pop("LD_PRELOAD", None)  # A sanitizer or an allocator is not meant for the compiler.
    # The builder pastes flags into a ninja file, whose commands go through a shell.
    for name in ("extra_cflags", "extra_cuda_cflags", "extra_ldflags"):
        arguments[name] = [shlex.quote(flag).replace("$", "$$") for flag in arguments.get(name, [])]
    # The builder loads what it has built, unless that is standalone. The library may be for a wider
    # instruction set than this processor's, so it is linked as a standalone file that is shared.
    arguments["extra_ldflags"].append("-shared")
    cpp_extension.load(**arguments, is_python_module=False, is_standalone=True, verbose=True)
    unit = 1024 if sys.platform == "linux" else 1
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit / 1e9
    print(f"compiled with MAX_JOBS={jobs}. The largest job took {peak:.1f} GB of memory.")


if __name__ == "__main__":
    main()
