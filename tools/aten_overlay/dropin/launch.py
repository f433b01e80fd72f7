"""Runs a program with the drop-in turned on, in it and in its children."""

import importlib.metadata
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from .. import autoload
from ..errors import OverlayError
from . import report


def become(command: Sequence[str], env: Mapping[str, str] = os.environ) -> NoReturn:
    # Python ignores these signals, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], list(command), env)
    except OSError as error:
        raise OverlayError(f"cannot run {command[0]}: {error.strerror}") from error


def _environment(strict: bool) -> dict[str, str]:
    if not importlib.metadata.entry_points(group="torch.backends", name="aten_overlay"):
        raise OverlayError("torch finds the drop-in only once it is installed: pip install .")
    if os.environ.get("TORCH_DEVICE_BACKEND_AUTOLOAD", "1") != "1":
        raise OverlayError("TORCH_DEVICE_BACKEND_AUTOLOAD stops torch from loading it. Unset it.")
    strict = strict or os.environ.get(autoload.VARIABLE, "").strip().lower() == autoload.STRICT
    return {**os.environ, autoload.VARIABLE: autoload.STRICT if strict else "1"}


def _wait_for(command: Sequence[str], env: Mapping[str, str]) -> int:
    with subprocess.Popen(command, env=env, close_fds=False) as program:
        # A terminal sends its own signals to the program too. A supervisor signals only us.
        for number in (signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, signal.SIG_IGN)
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda number, _: program.send_signal(number))
        return program.wait()


def _exit_as(status: int) -> NoReturn:
    if status < 0:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status)


def launch(command: Sequence[str], strict: bool, table: bool, json_file: Path | None) -> NoReturn:
    env = _environment(strict)
    if not (table or json_file):
        become(command, env)
    if json_file and (json_file.is_dir() or not os.access(json_file.parent, os.W_OK)):
        raise OverlayError(f"cannot write {json_file}: name a file in a folder that you can write")
    with tempfile.TemporaryDirectory(prefix="aten-overlay-", ignore_cleanup_errors=True) as folder:
        status = _wait_for(command, env | {autoload.REPORT_FOLDER: folder})
        totals = report.read(Path(folder))
    if table:
        print(totals.as_text(), file=sys.stderr, flush=True)
    if json_file:
        json_file.write_text(totals.as_json() + "\n")
    _exit_as(status)
