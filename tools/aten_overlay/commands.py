"""Runs other programs, always from a list of arguments."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

from .errors import OverlayError


def require(*programs: str, advice: str) -> None:
    if missing := [program for program in programs if not shutil.which(program)]:
        raise OverlayError(f"cannot find {' or '.join(missing)} on PATH. {advice}")


def run(*command: str | Path, **options: Any) -> str:
    """Returns the program's output. If it fails, the end of what it said is in the error."""
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", **options
    )
    if done.returncode:
        said = "\n".join((done.stdout + done.stderr).strip().splitlines()[-12:])
        raise OverlayError(f"{Path(command[0]).name} failed:\n{said}")
    return str(done.stdout)


def plain_environment() -> dict[str, str]:
    """One in which git is blind to the user's settings and to any repository around it."""
    return {name: value for name, value in os.environ.items() if not name.startswith("GIT_")} | {
        "GIT_DIR": os.devnull,
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_ATTR_NOSYSTEM": "1",
        "XDG_CONFIG_HOME": os.devnull,  # where the user's attributes are
        "LC_ALL": "C",
    }


def plain_git(
    folder: Path, *arguments: str, stdin: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    """Git as a patch tool."""
    return subprocess.run(
        ["git", *arguments], cwd=folder, env=plain_environment(), input=stdin, capture_output=True
    )
