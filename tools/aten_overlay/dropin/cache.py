"""The cache of compiled libraries. An entry appears whole or not at all."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from ..errors import OverlayError
from ..locking import locked
from ..progress import Progress, run_logged
from ..resources import PACKAGE, cache_folder
from .toolchain import Target, compile_flags, sources

LIBRARY = "aten_overlay_dropin"


def library_for(target: Target) -> Path:
    """The path of the target's library, which is compiled now if need be."""
    library = cache_folder() / target.name / f"{LIBRARY}.so"
    return compiled(library, lambda lock: compile_library(target, library, lock))


def compiled(library: Path, make: Callable[[int], None]) -> Path:
    """Calls make(lock) unless the library exists, or another process makes it meanwhile."""
    if library.exists():
        return library
    try:
        library.parent.mkdir(parents=True, exist_ok=True)
        with locked(library.parent) as lock:
            if not library.exists():
                make(lock)
    except OSError as error:
        raise OverlayError(
            f"cannot write the drop-in's cache ({error}). "
            "Set ATEN_OVERLAY_CACHE to a folder that you can write to."
        ) from error
    return library


def compile_library(target: Target, library: Path, lock: int) -> None:
    run_builder(
        f"the kernels for torch {target.torch_version} and {target.isa}",
        library,
        lock,
        sources=list(map(str, sources())),
        extra_cflags=compile_flags(target.isa),
    )


def run_builder(what: str, library: Path, lock: int, **arguments: list[str]) -> None:
    print(
        f"aten-overlay: compiling {what}. "
        f"This happens once and takes a few minutes; they are kept in {library.parent}",
        file=sys.stderr,
        flush=True,
    )
    # A killed compile may have left compilers running, so its folder is never used again.
    for stale in library.parent.glob("build-*"):
        shutil.rmtree(stale, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix="build-", dir=library.parent) as folder:
        request = json.dumps({"name": library.stem, "build_directory": folder, **arguments})
        run_logged(
            [sys.executable, "-P", str(PACKAGE / "dropin/builder.py"), request],
            library.parent / "compile.log",
            Progress("aten-overlay: compiling"),
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            keep_open=[lock],
        )
        Path(folder, library.name).replace(library)
