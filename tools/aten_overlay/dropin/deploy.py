"""Compiles the drop-in ahead of time, for a machine that has no compiler."""

import importlib.metadata
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ..commands import run
from ..errors import OverlayError
from ..resources import PACKAGE
from . import cache
from .switch import import_torch
from .toolchain import Target, current_target, instruction_sets, torch_build, torch_release

# An installer adds these to a package's metadata.
INSTALLER_FILES = ("INSTALLER", "REQUESTED", "direct_url.json", "uv_*.json")


def fill_cache(isas: Sequence[str] | None) -> dict[Target, Path]:
    """Compiles for these instruction sets, or for all that this kind of processor may have."""
    import_torch()
    if unknown := set(isas or ()) - set(instruction_sets()):
        known = ", ".join(instruction_sets())
        raise OverlayError(f"this kind of processor has no {', '.join(unknown)}. It has {known}.")
    targets = [current_target(isa) for isa in isas or instruction_sets()]
    return {target: cache.library_for(target) for target in targets}


def build_wheel(isas: Sequence[str] | None, folder: Path) -> Path:
    """A wheel of the installed package, with its libraries for this build of torch."""
    if not (PACKAGE / "data").is_dir():
        raise OverlayError("a binary wheel is made of the installed package: pip install .")
    folder.mkdir(parents=True, exist_ok=True)
    libraries = fill_cache(isas)
    installed = importlib.metadata.distribution("aten-overlay")
    with tempfile.TemporaryDirectory(prefix="aten-overlay-") as temporary:
        root, info = Path(temporary, "root"), f"{PACKAGE.name}-{installed.version}.dist-info"
        others = shutil.ignore_patterns("__pycache__", cache.PACKAGED.name, *INSTALLER_FILES)
        package = shutil.copytree(PACKAGE, root / PACKAGE.name, ignore=others)
        shutil.copytree(str(installed.locate_file(info)), root / info, ignore=others)
        for target, library in libraries.items():
            copy = package / cache.packaged(target.isa).relative_to(PACKAGE)
            copy.parent.mkdir(parents=True)
            shutil.copy(library, copy)
            shutil.copy(cache.checksum_of(library), cache.checksum_of(copy))
        (package / cache.PACKAGED_FOR.relative_to(PACKAGE)).write_text(torch_build())

        wheel = (sys.executable, "-m", "wheel")
        run(*wheel, "pack", f"--local-version=torch{torch_release()}", root, cwd=temporary)
        (packed,) = Path(temporary).glob("*.whl")
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        name = run(*wheel, "tags", f"--platform-tag={platform}", packed).strip()
        return Path(shutil.copy(packed.with_name(name), folder))
