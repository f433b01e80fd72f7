"""Compiles the drop-in ahead of time, for a machine that has no compiler."""

import importlib.metadata
import re
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .. import __version__
from ..commands import run
from ..errors import OverlayError
from ..resources import PACKAGE
from . import cache
from .switch import import_torch
from .toolchain import Target, current_target, instruction_sets


def fill_cache(isas: Sequence[str] | None) -> dict[Target, Path]:
    """Compiles for these instruction sets, or for all that this kind of processor may have."""
    import_torch()
    if unknown := set(isas or ()) - set(instruction_sets()):
        known = ", ".join(instruction_sets())
        raise OverlayError(f"this kind of processor has no {', '.join(unknown)}. It has {known}.")
    targets = [current_target(isa) for isa in isas or instruction_sets()]
    return {target: cache.library_for(target) for target in targets}


def build_wheel(isas: Sequence[str] | None, folder: Path) -> Path:
    """A wheel of the installed package, with its libraries for this minor release of torch."""
    if not (PACKAGE / "data").is_dir():
        raise OverlayError("a binary wheel is made of the installed package: pip install .")
    folder.mkdir(parents=True, exist_ok=True)
    libraries = fill_cache(isas)
    version = f"{__version__}+torch{next(iter(libraries)).release}"
    tag = f"py3-none-{re.sub('[-.]', '_', sysconfig.get_platform())}"
    installed = importlib.metadata.distribution("aten-overlay")
    with tempfile.TemporaryDirectory(prefix="aten-overlay-") as temporary:
        package = Path(temporary, PACKAGE.name)
        others = shutil.ignore_patterns("__pycache__", cache.PACKAGED.name)
        shutil.copytree(PACKAGE, package, ignore=others)
        for target, library in libraries.items():
            copy = package / cache.packaged(target).relative_to(PACKAGE)
            copy.parent.mkdir(parents=True)
            shutil.copy(library, copy)
            shutil.copy(cache.checksum_of(library), cache.checksum_of(copy))

        info = Path(temporary, f"{PACKAGE.name}-{version}.dist-info")
        (info / "licenses").mkdir(parents=True)
        texts = {
            name: installed.read_text(name) or ""
            for name in ("METADATA", "entry_points.txt", "licenses/LICENSE")
        }
        texts["METADATA"] = re.sub("(?m)^Version: .*", f"Version: {version}", texts["METADATA"])
        texts["WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n"
        for name, text in texts.items():
            (info / name).write_text(text, encoding="utf-8")
        run(sys.executable, "-m", "wheel", "pack", "--dest-dir", folder.absolute(), temporary)
    return folder / f"{PACKAGE.name}-{version}-{tag}.whl"
