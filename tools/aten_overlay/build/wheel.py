"""Builds the wheel of a tree that has the series applied, and installs it for tests."""

import json
import os
import shutil
import time
from pathlib import Path

from ..errors import OverlayError
from ..pin import Pin
from ..progress import Progress, run_logged
from ..resources import PACKAGE
from ..series.state import State, Store
from .places import Host, work_folder

FORMAT = 1


def _applied(tree: Path) -> State:
    state = Store(tree).load()
    if state.interrupted or not state.digest:
        raise OverlayError(f"the series is not applied to {tree}. Run: aten-overlay build")
    return state


def _version(pin: Pin, state: State) -> str:
    return f"{pin.version}+overlay.{state.digest}"


def find_wheel(tree: Path, pin: Pin) -> Path:
    version = _version(pin, _applied(tree))
    wheels = list(tree.glob(f"dist/torch-{version}-*.whl"))
    if not wheels:
        raise OverlayError(f"{tree / 'dist'} has no wheel of {version}. Run: aten-overlay build")
    return max(wheels, key=lambda wheel: wheel.stat().st_mtime)


def build(place: Host, pin: Pin, jobs: int | None, lock: int) -> Path:
    """Ninja keeps what is done, so this resumes a build that was killed."""
    tree, start = place.tree, time.monotonic()
    state = _applied(tree)
    work = work_folder(tree)
    work.mkdir(parents=True, exist_ok=True)
    place.set_up()

    # CMake reads its globs and settings only when it configures, which setup.py does just once.
    added = sorted(name for name, record in state.files.items() if record.original is None)
    configuration = json.dumps(
        {"format": FORMAT, "files": added, "settings": place.settings()}, sort_keys=True
    )
    stamp = work / "configured.json"
    if not stamp.exists() or stamp.read_text() != configuration:
        (tree / "build/CMakeCache.txt").unlink(missing_ok=True)
        stamp.write_text(configuration)

    # Packed elsewhere first, so that dist/ never holds half a wheel.
    packed = work / "packed"
    # A killed pack leaves its staging folder, whose old metadata would go into this wheel.
    for stale in (packed, *tree.glob("build/bdist.*")):
        shutil.rmtree(stale, ignore_errors=True)
    env = {"PYTORCH_BUILD_VERSION": _version(pin, state), "PYTORCH_BUILD_NUMBER": "1"}
    env["MAX_JOBS"] = str(jobs or os.environ.get("MAX_JOBS") or os.cpu_count())
    setup = ["python3", "setup.py", "bdist_wheel", f"--dist-dir={packed.relative_to(tree)}"]
    log = work / "build.log"
    print(f"Building torch {env['PYTORCH_BUILD_VERSION']}. The log is {log}", flush=True)
    run_logged(
        place.for_build(setup, env), log, Progress("building", 60), cwd=tree, keep_open=[lock]
    )
    (tree / "dist").mkdir(exist_ok=True)
    for wheel in packed.glob("*.whl"):
        wheel.replace(tree / "dist" / wheel.name)
    print(f"Built in {(time.monotonic() - start) / 60:.0f} min.")
    return find_wheel(tree, pin)


def install(place: Host, wheel: Path) -> None:
    """Into the tree's own virtual environment, with this package beside it."""
    place.make_venv()
    stamp = place.venv / "installed-wheel"
    identity = f"{wheel.name} {wheel.stat().st_size} {wheel.stat().st_mtime_ns}"
    if not stamp.exists() or stamp.read_text() != identity:
        stamp.unlink(missing_ok=True)
        place.pip_install("--no-index", "--no-deps", "--force-reinstall", str(wheel))
        stamp.write_text(identity)
    for site in place.venv.glob("lib/python*/site-packages"):
        ignore = shutil.ignore_patterns("__pycache__", "data")
        shutil.copytree(PACKAGE, site / PACKAGE.name, ignore=ignore, dirs_exist_ok=True)
