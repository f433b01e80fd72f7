"""Puts the pinned source in a folder, whole or not at all."""

import shutil
import subprocess
from pathlib import Path

from ..commands import run
from ..errors import OverlayError
from ..locking import locked
from ..pin import Pin
from . import debian


def _clone(pin: Pin, tree: Path, mirror: str | None) -> None:
    url = mirror or pin.url
    steps = [["clone", "--depth=1", f"--branch={pin.tag}", "--", url, str(tree)]]
    # A rebase onto a commit without a tag pins its hash, which clone does not take.
    if pin.tag.lower() == pin.commit:
        steps = [
            ["clone", "--depth=1", "--no-checkout", "--", url, str(tree)],
            ["-C", str(tree), "fetch", "--depth=1", "--", "origin", pin.commit],
            ["-C", str(tree), "checkout", "--detach", "FETCH_HEAD"],
        ]
    git = ["git", "-c", "advice.detachedHead=false"]
    if any(subprocess.run([*git, *step]).returncode for step in steps):
        raise OverlayError(
            f"cannot clone {pin.tag} from {url}. If that is out of reach, name another "
            "repository with --mirror, or use --fetch debian."
        )
    commit = run("git", "-C", tree, "rev-parse", "HEAD").strip()
    if commit != pin.commit:
        raise OverlayError(f"{pin.tag} at {url} is commit {commit}, but pin.toml says {pin.commit}")
    update = ["submodule", "update", "--init", "--recursive", "--depth=1"]
    if subprocess.run(["git", "-C", tree, *update]).returncode:
        raise OverlayError("cannot fetch PyTorch's submodules: see git's message above")


def fetch(pin: Pin, tree: Path, origin: str, mirror: str | None) -> None:
    """A folder that already holds the pin is left as it is."""
    tree.parent.mkdir(parents=True, exist_ok=True)
    if _holds_pin(pin, tree):
        return
    # Beside the tree, so that one rename finishes the job.
    work = tree.with_name(f".{tree.name}.aten-overlay-fetch")
    with locked(tree.parent):
        if _holds_pin(pin, tree):
            return
        print(f"Fetching PyTorch {pin.version} from {origin} into {tree}", flush=True)
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir()
        try:
            source = work / "source"
            (_clone if origin == "git" else debian.fetch_source)(pin, source, mirror)
            if why := pin.mismatch(source):
                raise OverlayError(f"what was fetched {why}. Check pin.toml.")
            source.replace(tree)
        finally:
            shutil.rmtree(work)


def _holds_pin(pin: Pin, tree: Path) -> bool:
    if not tree.exists() or (tree.is_dir() and not any(tree.iterdir())):
        return False
    if why := pin.mismatch(tree):
        raise OverlayError(f"will not fetch over {tree}, which {why}. Name a new or empty folder.")
    return True
