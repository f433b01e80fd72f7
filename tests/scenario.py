"""A small project and a small PyTorch-like tree, and the tool run on them as users run it."""

import difflib
import io
import re
import subprocess
import sys
import tarfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

from aten_overlay.build.fetch import fetch
from aten_overlay.cli import main
from aten_overlay.pin import Pin
from aten_overlay.resources import cache_folder

REPOSITORY = Path(__file__).resolve().parents[1]
TOOL = REPOSITORY / "tools/apply_overlay.py"
# The commits of the earlier releases, whose trees and files must keep working.
RELEASES = (
    "7c40c979ec7d9fb973ec0cbcfd2cc2c14f2b51ce",
    "579a0ffe4384418e94126b4c97ed8d3f767733e4",
)

ALPHA, BETA = "aten/src/ATen/alpha.cpp", "aten/src/ATen/beta.cpp"
KERNEL, HELPER = "aten/src/ATen/new/deep/kernel.h", "aten/src/ATen/helper.h"
LINES = "".join(f"line {number}\n" for number in range(1, 31))
PIN = """format = 1
version = "2.6.0"
[git]
url = "unused"
tag = "v2.6.0"
commit = "{commit}"
[debian]
suite = "trixie"
package = "pytorch"
archive = "pytorch.orig.tar.xz"
sha256 = "0"
"""


def pinned_source():
    """The real source, which is fetched into the cache once."""
    pin = Pin.load(REPOSITORY)
    tree = cache_folder() / f"source-{pin.sha256[:16]}"
    fetch(pin, tree, "debian", None)
    return tree


def unpack_release(commit, folder):
    """Puts the tool and the series of a release in the folder, from git's history."""
    parts = ["tools", "patches", "overlay", "pin.toml"]
    command = ["git", "-C", REPOSITORY, "archive", commit, *parts]
    done = subprocess.run(command, capture_output=True)
    assert not done.returncode, (
        f"These tests need commit {commit}. Run them in a git clone with its whole "
        f"history (git fetch --unshallow). Git said: {done.stderr.decode(errors='replace')}"
    )
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        for member in archive:
            if member.isfile():
                write(folder / member.name, archive.extractfile(member).read())
    return folder


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def replace(path, old, new):
    assert old in path.read_text()
    write(path, path.read_text().replace(old, new))


def diff(name, before, after):
    lines = (text.splitlines(keepends=True) for text in (before, after))
    sides = (
        f"{side}/{name}" if text else "/dev/null" for side, text in (("a", before), ("b", after))
    )
    return "".join(difflib.unified_diff(*lines, *sides))


def changed(number, text, lines=LINES):
    return lines.replace(f"line {number}\n", f"{text}\n")


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    command = ["git", "-C", folder, *identity, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def snapshot(folder, times=False, state=True):
    """Every file's bytes and mode, and every folder."""
    found = {}
    for path in sorted(folder.rglob("*")):
        name, status = path.relative_to(folder), path.lstat()
        if name.parts[0] != ".git" and (state or name.parts[0] != ".aten-overlay"):
            content = path.read_bytes() if path.is_file() else None
            stamp = (status.st_mtime_ns, status.st_ino) if times and path.is_file() else None
            found[name.as_posix()] = (content, status.st_mode, stamp)
    return found


class Scenario:
    def __init__(self, folder):
        self.folder = folder
        self.project, self.tree = folder / "our project", folder / "py torch"
        write(self.tree / "version.txt", "2.6.0a0\n")
        write(self.tree / ALPHA, LINES)
        write(self.tree / BETA, LINES)
        (self.tree / BETA).chmod(0o750)

        write(self.project / "pin.toml", PIN.format(commit="0" * 40))
        write(self.project / "overlay" / KERNEL, "kernel\n")
        write(self.project / "overlay" / HELPER, LINES)
        self.series = self.project / "patches/series"
        write(self.series, "first.patch\nsecond.patch\nthird.patch\n")
        first = changed(5, "first")
        self.patch("first", diff(ALPHA, LINES, first), f"Overlay-File: {HELPER}")
        self.patch("second", diff(BETA, LINES, changed(5, "second")))
        self.patch(
            "third",
            diff(ALPHA, first, changed(6, "third", first)),
            f"Overlay-File: {KERNEL}\nRequires: first",
        )

    def patch(self, name, hunks, trailers=""):
        text = f"Subject: {name}\n\nThe reason.\n\nOverlay-Format: 1\n{trailers}\n---\n{hunks}"
        write(self.project / f"patches/{name}.patch", text)

    def flags(self):
        return ["--project", str(self.project), "--torch-src", str(self.tree)]

    def command(self, *flags):
        return [sys.executable, "-I", "-S", str(TOOL), *self.flags(), *map(str, flags)]

    def transcript(self, done):
        text = (done.stdout + done.stderr).replace(str(self.folder), "...")
        assert "Traceback" not in text, text
        text = re.sub(r"(?<=Series )\w{10}|(?<=overlay\.)[0-9a-f]{10}", "HASH", text)
        return text + (f"[exit {done.returncode}]\n" if done.returncode else "")

    def call(self, command, *flags):
        """Runs the tool in this process, and without fsync, which would take most of the time."""
        with (
            redirect_stdout(io.StringIO()) as out,
            redirect_stderr(io.StringIO()) as err,
            mock.patch("os.fsync", lambda _: None),
        ):
            code = main([command, *self.flags(), *map(str, flags)])
        return subprocess.CompletedProcess([], code, out.getvalue(), err.getvalue())

    def run(self, *flags, **options):
        """The transcript of apply. With options for subprocess, it runs as the script."""
        if not options:
            return self.transcript(self.call("apply", *flags))
        done = subprocess.run(self.command(*flags), capture_output=True, text=True, **options)
        return self.transcript(done)

    def ok(self, *flags, **options):
        text = self.run(*flags, **options)
        assert "[exit" not in text, text
        return text

    def refused(self, *flags):
        """The message of a run that fails and touches nothing."""
        before = snapshot(self.folder, times=True)
        text = self.run(*flags)
        assert "[exit" in text, text
        assert snapshot(self.folder, times=True) == before
        return text

    def tool(self, command, *flags):
        """The transcript of any command, without the ids of commits."""
        text = self.transcript(self.call(command, *flags))
        return re.sub(r"\b[0-9a-f]{10}([0-9a-f]{30})?\b", "HASH", text)

    def released_tool(self, release, command, *flags):
        """The transcript of a command of the tool that is unpacked in the folder `release`."""
        # Without site-packages and PYTHONPATH, Python can find the package only in that folder.
        program = "import os; os.fsync = lambda _: None; import aten_overlay.__main__"
        line = [sys.executable, "-E", "-S", "-c", program, command, *self.flags(), *flags]
        done = subprocess.run(line, cwd=release / "tools", capture_output=True, text=True)
        return self.transcript(done)

    def commit_tree(self):
        git(self.tree, "init", "-q", "-b", "main")
        git(self.tree, "add", "-A")
        git(self.tree, "commit", "-qm", "pin")
