"""Headers and compilers from the pin's Debian suite, each fetched into the cache once."""

import subprocess
import tempfile
from pathlib import Path

from aten_overlay.build.debian import find_mirror, private_apt
from aten_overlay.build.root import make_root
from aten_overlay.commands import run
from aten_overlay.pin import Pin
from aten_overlay.resources import cache_folder
from scenario import REPOSITORY

SUITE = Pin.load(REPOSITORY).suite


def headers(*packages):
    """The packages' /usr/include, without the gigabytes of GPU code that they depend on."""
    folder = cache_folder() / "-".join(["headers", SUITE, *packages])
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as name:
            work, source = Path(name), f"{find_mirror(None)} {SUITE} main contrib"
            apt = private_apt(work, "deb", source, "-oDir::State::status=/dev/null")
            run(*apt, "download", *packages, cwd=work)
            for package in work.glob("*.deb"):
                run("dpkg-deb", "--extract", package, work / "files")
            # Another run may have finished first.
            if not folder.exists():
                (work / "files/usr/include").replace(folder)
    return folder


def root(*packages):
    """A system with these packages installed."""
    folder = cache_folder() / "-".join(["root", SUITE, *packages])
    make_root(folder, SUITE, packages, None, folder.with_name(f"{folder.name}.log"))
    return folder


def run_in(system, command, readable=(), writable=()):
    """Runs a command in a root, where the given folders of this machine keep their paths."""
    sandbox = ["bwrap", "--die-with-parent", "--clearenv", "--setenv", "PATH", "/usr/bin"]
    for name in ("usr", "etc", "bin", "lib", "lib64"):
        sandbox += ["--ro-bind-try", system / name, f"/{name}"]
    sandbox += ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
    for option, folders in (("--ro-bind", readable), ("--bind", writable)):
        for folder in folders:
            sandbox += [option, folder, folder]
    return subprocess.run([*sandbox, "--", *command], capture_output=True, text=True)
