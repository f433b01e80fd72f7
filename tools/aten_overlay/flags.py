"""The flags that several commands share."""

import argparse
import os
from pathlib import Path

from .bench.options import positive
from .errors import OverlayError
from .resources import PACKAGE, PROJECT


def _default_project() -> Path:
    """An installed program prefers the checkout around it to its own copy, which is older."""
    if PROJECT.is_relative_to(PACKAGE):
        for folder in (Path.cwd(), *Path.cwd().parents):
            if (folder / "pin.toml").is_file() and (folder / "patches/series").is_file():
                return folder
    return PROJECT


def add_tree_flags(parser: argparse.ArgumentParser, required: bool = True) -> None:
    add = parser.add_argument
    add("--torch-src", type=Path, required=required, metavar="DIR", help="the PyTorch source tree")
    add(
        "--project",
        type=Path,
        default=_default_project(),
        metavar="DIR",
        help="where patches/, overlay/ and pin.toml are (default: those of this program, or, "
        "once it is installed, of the checkout that it is run in)",
    )


def add_root_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--build-root",
        type=Path,
        default=os.environ.get("ATEN_OVERLAY_BUILD_ROOT") or None,
        metavar="DIR",
        help="the root in which a Debian tree builds and runs "
        "(default: $ATEN_OVERLAY_BUILD_ROOT, or one in the cache)",
    )


def add_jobs_flag(parser: argparse.ArgumentParser, what: str = "compilers or test suites") -> None:
    parser.add_argument(
        "--jobs", type=positive, metavar="N", help=f"{what} at a time (default: one a core)"
    )


def existing_tree(args: argparse.Namespace) -> Path:
    tree: Path = args.torch_src.resolve()
    if not tree.is_dir():
        raise OverlayError(
            f"{tree} is not a folder. Point --torch-src at a PyTorch tree, or add --fetch."
        )
    return tree
