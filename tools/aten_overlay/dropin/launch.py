"""Runs a program with the drop-in turned on, in it and in its children."""

import importlib.metadata
import os
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from .. import autoload
from ..errors import OverlayError
from . import report
from .process import become, exit_as, stand_in_for


def _environment(strict: bool) -> dict[str, str]:
    if not importlib.metadata.entry_points(group="torch.backends", name="aten_overlay"):
        raise OverlayError("torch finds the drop-in only once it is installed: pip install .")
    if os.environ.get("TORCH_DEVICE_BACKEND_AUTOLOAD", "1") != "1":
        raise OverlayError("TORCH_DEVICE_BACKEND_AUTOLOAD stops torch from loading it. Unset it.")
    strict = strict or os.environ.get(autoload.VARIABLE, "").strip().lower() == autoload.STRICT
    return {**os.environ, autoload.VARIABLE: autoload.STRICT if strict else "1"}


def _say(text: str) -> None:
    """The program's exit status must come through even if nobody reads stderr any more."""
    with suppress(OSError), open(2, "w", errors="replace", closefd=False) as stderr:
        print(text, file=stderr)


def launch(command: Sequence[str], strict: bool, table: bool, json_file: Path | None) -> NoReturn:
    env = _environment(strict)
    if not (table or json_file):
        become(command, env)
    if json_file and (json_file.is_dir() or not os.access(json_file.parent, os.W_OK)):
        raise OverlayError(f"cannot write {json_file}: name a file in a folder that you can write")
    try:
        temporary = tempfile.TemporaryDirectory(prefix="aten-overlay-", ignore_cleanup_errors=True)
        report.start(Path(temporary.name))
    except OSError as error:
        _say(f"aten-overlay: running without a report ({error}). Set TMPDIR to a folder with room.")
        become(command, env)
    with temporary as folder:
        start = time.monotonic()
        status = stand_in_for(command, env | {autoload.REPORT_FOLDER: folder}, temporary.cleanup)
        totals = report.read(Path(folder), time.monotonic() - start)
    if table:
        _say(totals.as_text())
    if not totals.complete:
        _say(f"aten-overlay: the report lacks calls, because {folder} was full or was deleted.")
    if json_file:
        try:
            json_file.write_text(totals.as_json() + "\n")
        except OSError as error:
            _say(f"aten-overlay: cannot write {json_file}: {error.strerror}")
    exit_as(status)
