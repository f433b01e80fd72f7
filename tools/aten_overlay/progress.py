"""Runs a long build with a log file, a progress line, and its first error on failure."""

import re
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from itertools import dropwhile, islice
from pathlib import Path

from .errors import OverlayError

NINJA_STEP = re.compile(r"\[(\d+)/(\d+)\] ")
COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
ERROR = re.compile(r"\b(?:fatal error|error): |^\w+Error: |^CMake Error|^E: |undefined reference")


class Progress:
    """One line on stderr: rewritten on a terminal, else repeated every `interval` seconds."""

    def __init__(self, title: str, interval: float = 5) -> None:
        self.title = title
        self.interval = interval
        self.start = time.monotonic()
        self.shown = -interval

    def show(self, done: int, total: int) -> None:
        elapsed = time.monotonic() - self.start
        minutes, seconds = divmod(int(elapsed), 60)
        line = f"{self.title}: {done}/{total}, {minutes}:{seconds:02}"
        if sys.stderr.isatty():
            print(f"\r{line}\x1b[K", end="\n" if done == total else "", file=sys.stderr, flush=True)
        elif done == total or elapsed - self.shown >= self.interval:
            self.shown = elapsed
            print(line, file=sys.stderr, flush=True)


def first_error(log: Path) -> str:
    """The first error in a log with the lines after it, or else the log's end."""
    lines = COLOUR.sub("", log.read_text(errors="replace")).splitlines()
    from_error = dropwhile(lambda line: not ERROR.search(line) or NINJA_STEP.match(line), lines)
    return "\n".join(line[:300] for line in list(islice(from_error, 6)) or lines[-12:])


def run_logged(
    command: Sequence[str],
    log: Path,
    progress: Progress,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    keep_open: Sequence[int] = (),
) -> None:
    with (
        log.open("w", buffering=1) as file,
        subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            pass_fds=keep_open,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        ) as process,
    ):
        for line in process.stdout or ():
            file.write(line)
            if step := NINJA_STEP.match(line):
                progress.show(int(step[1]), int(step[2]))
    if process.returncode:
        raise OverlayError(f"{progress.title} failed:\n{first_error(log)}\nThe whole log is {log}")
