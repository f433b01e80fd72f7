#!/usr/bin/env python3
"""Applies the series to a PyTorch tree: `aten-overlay apply`, with nothing installed."""

import sys
from pathlib import Path

if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("aten-overlay needs Python 3.11 or later")
    sys.path.insert(0, str(Path(__file__).resolve().parent))
    from aten_overlay.cli import main

    sys.exit(main(["apply", *sys.argv[1:]]))
