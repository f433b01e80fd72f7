"""The cache of compiled libraries. An entry appears whole or not at all."""

import hashlib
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
from .toolchain import (
    COMPILING,
    Target,
    compile_flags,
    current_target,
    describe_compiler,
    sources,
    torch_build,
    torch_release,
    usable_instruction_sets,
)

LIBRARY = "aten_overlay_dropin"
# A binary wheel has its libraries here, and names the build of torch that they are for.
PACKAGED = PACKAGE / "compiled"
PACKAGED_FOR = PACKAGED / "torch-build.txt"


def packaged(isa: str) -> Path:
    return PACKAGED / f"torch-{torch_release()}" / isa.lower() / f"{LIBRARY}.so"


def cached(target: Target) -> Path:
    return cache_folder() / target.name / f"{LIBRARY}.so"


def checksum_of(library: Path) -> Path:
    return library.with_suffix(".sha256")


def _digest(library: Path) -> bytes:
    with library.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode()


def is_whole(library: Path) -> bool:
    """Loading a truncated library would kill the process."""
    try:
        return _digest(library) == checksum_of(library).read_bytes()
    except OSError:
        return False


def library_for_this_machine() -> Path:
    """A narrower instruction set serves if the processor's own cannot be had."""
    own, *narrower = usable_instruction_sets()
    if PACKAGED.is_dir():
        return _packaged_library([own, *narrower])
    target = current_target(own)
    try:
        return library_for(target)
    except OverlayError:
        others = (cached(current_target(isa)) for isa in narrower)
        if library := next(filter(is_whole, others), None):
            return library
        raise


def _packaged_library(isas: list[str]) -> Path:
    library = next(filter(Path.exists, map(packaged, isas)), None)
    if (build := PACKAGED_FOR.read_text()) != torch_build() or library is None:
        held = ", ".join(f"{p.parent.name} with {p.name}" for p in sorted(PACKAGED.glob("*/*")))
        raise OverlayError(
            f"this aten-overlay is compiled for {held}, in the build {build}, and this is torch "
            f"{torch_build()} with {isas[0].lower()}. "
            "Install a wheel for that, or install from source."
        )
    if not is_whole(library):
        raise OverlayError(f"{library} is damaged. Install aten-overlay again.")
    return library


def library_for(target: Target) -> Path:
    """The path of the target's library, which is compiled now if need be."""
    library = cached(target)
    return compiled(library, lambda lock: compile_library(target, library, lock))


def compiled(library: Path, make: Callable[[int], None]) -> Path:
    """Calls make(lock) unless the library is whole, or another process makes it meanwhile."""
    if is_whole(library):
        return library
    damage = f"{library} is damaged, and " if library.exists() else ""
    try:
        describe_compiler()
        library.parent.mkdir(parents=True, exist_ok=True)
        with locked(library.parent) as lock:
            if not is_whole(library):
                if damage:
                    print(f"aten-overlay: {damage}is made again", file=sys.stderr)
                make(lock)
    except OSError as error:
        raise OverlayError(
            f"{damage}the drop-in's cache cannot be written ({error}). "
            "Set ATEN_OVERLAY_CACHE to a folder that you can write to."
        ) from error
    except OverlayError as error:
        raise OverlayError(f"{damage}{error}") from None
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
    log = library.parent / "compile.log"
    with tempfile.TemporaryDirectory(prefix="build-", dir=library.parent) as folder:
        request = json.dumps({"name": library.stem, "build_directory": folder, **arguments})
        run_logged(
            [sys.executable, "-P", str(PACKAGE / "dropin/builder.py"), request],
            log,
            Progress("aten-overlay: compiling"),
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), COMPILING: "1"},
            keep_open=[lock],
        )
        checksum_of(library).write_bytes(_digest(Path(folder, library.stem)))
        Path(folder, library.stem).replace(library)
    print(f"aten-overlay: {log.read_text(errors='replace').splitlines()[-1]}", file=sys.stderr)
