"""Where the project's files and the user's cache are."""

import os
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
# The series, the overlay and the pin: an installed package carries them in data/.
PROJECT = PACKAGE / "data" if (PACKAGE / "data").is_dir() else PACKAGE.parents[1]


def cache_folder() -> Path:
    if chosen := os.environ.get("ATEN_OVERLAY_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "aten-overlay"
