"""The cache of compiled libraries. An entry appears whole or not at all."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from ..errors import OverlayError
from ..locking import locked
from ..progress import Progress, run_logged
from ..resources import PACKAGE, cache_folder
from .toolchain import Target, compile_flags, sources

LIBRARY = "aten_overlay_dropin"


def library_for(target: Target) -> Path:
    """The path of the target's library, which is compiled now if need be."""
    entry = cache_folder() / target.name
    library = entry / f"{LIBRARY}.so"
    if library.exists():
        return library
    try:
        entry.mkdir(parents=True, exist_ok=True)
        with locked(entry) as lock:
            if not library.exists():
                compile_library(target, library, lock)
    except OSError as error:
        raise OverlayError(
            f"cannot write the drop-in's cache ({error}). "
            "Set ATEN_OVERLAY_CACHE to a folder that you can write to."
        ) from error
    return library


def compile_library(target: Target, library: Path, lock: int) -> None:
    print(
        f"aten-overlay: compiling the kernels for torch {target.torch_version} and {target.isa}. "
        f"This happens once and takes about a minute; they are kept in {library.parent}",
        file=sys.stderr,
        flush=True,
    )
    # A killed compile may have left compilers running, so its folder is never used again.
    for stale in library.parent.glob("build-*"):
        shutil.rmtree(stale, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix="build-", dir=library.parent) as folder:
        builder = [sys.executable, "-P", str(PACKAGE / "dropin/builder.py"), LIBRARY, folder]
        run_logged(
            [*builder, *map(str, sources()), "--", *compile_flags(target.isa)],
            library.parent / "compile.log",
            Progress("aten-overlay: compiling"),
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            keep_open=[lock],
        )
        Path(folder, library.name).replace(library)
