"""Makes a Debian system in a folder, whole or not at all."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from ..commands import require, run
from ..errors import OverlayError
from ..locking import locked
from ..progress import Progress, run_logged
from .debian import find_mirror


def make_root(
    root: Path, suite: str, packages: Sequence[str], mirror: str | None, log: Path
) -> None:
    """A folder that already holds a system is left as it is."""
    if (root / "usr").is_dir():
        return
    require("mmdebstrap", advice="It makes the build root: apt install mmdebstrap")
    if root.exists() and any(root.iterdir()):
        raise OverlayError(f"{root} holds something else. Name another --build-root.")
    root.parent.mkdir(parents=True, exist_ok=True)
    with locked(root.parent) as lock:
        if (root / "usr").is_dir():
            return
        print(f"Making a Debian {suite} root in {root}", flush=True)
        # Through an archive: unpacked by us, the files are ours, with or without privileges.
        partial = root.with_name(f"{root.name}.partial")
        archive = partial.with_name(f"{partial.name}.tar")
        options = ["--variant=apt", f"--include={','.join(packages)}", "--format=tar"]
        command = ["mmdebstrap", *options, "--", suite, str(archive), find_mirror(mirror)]
        run_logged(command, log, Progress("making the build root"), keep_open=[lock])
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        unpack = ["--extract", "--no-same-owner", "--exclude=./dev/*"]
        run("tar", *unpack, "--file", archive, cwd=partial)
        archive.unlink()
        partial.replace(root)
