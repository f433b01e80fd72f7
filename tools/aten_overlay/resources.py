"""Where the series, the overlay and the pin are."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
# An installed package carries them in data/; a checkout has them at its top.
PROJECT = PACKAGE / "data" if (PACKAGE / "data").is_dir() else PACKAGE.parents[1]
