"""The command lines of export, rebase, lint and stack."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..commands import require
from ..errors import OverlayError
from ..flags import add_jobs_flag, existing_tree
from ..locking import locked
from ..pin import Pin
from ..series.model import load_series
from . import rebase
from .export import export
from .ledger import Ledger
from .lint import lint
from .stack import stack


@contextmanager
def _tree(args: argparse.Namespace, pinned: bool = False) -> Iterator[Path]:
    require("git", advice="Install git.")
    with locked(tree := existing_tree(args)):
        if pinned and not args.force:
            Pin.load(args.project).check(tree)
        yield tree


def _export(args: argparse.Namespace) -> None:
    with _tree(args) as tree:
        export(Ledger(tree), args.project, args.force)


def _rebase(args: argparse.Namespace) -> None:
    if args.check and args.onto is None:
        raise OverlayError("--check goes with --onto REF")
    with _tree(args) as tree:
        if args.abort:
            rebase.abort(Ledger(tree))
        elif args.resume:
            rebase.resume(Ledger(tree), args.project)
        else:
            action = rebase.check if args.check else rebase.start
            action(Ledger(tree), args.project, load_series(args.project), args.onto)


def _lint(args: argparse.Namespace) -> None:
    with _tree(args, pinned=True) as tree:
        lint(tree, args.project, load_series(args.project), args.jobs)


def _stack(args: argparse.Namespace) -> None:
    with _tree(args, pinned=True) as tree:
        series = load_series(args.project)
        stack(Ledger(tree), args.project, series, args.names, args.remote, args.base, args.fork)


def add_commands(command: Callable[[str, str, str], argparse.ArgumentParser]) -> None:
    """`command` makes a subcommand from its name, its description and an example."""
    tree = "--torch-src ../pytorch"
    any_tree = "try a tree that is not the pinned version"

    parser = command("export", "write the commits of apply --commit or stack back", tree)
    parser.add_argument(
        "--force",
        action="store_true",
        help="overwrite what was committed to the project since; never uncommitted work",
    )
    parser.set_defaults(handler=_export)

    parser = command("rebase", "move the series to another PyTorch", f"{tree} --onto v2.7.0")
    step = parser.add_mutually_exclusive_group(required=True).add_argument
    step("--onto", metavar="REF", help="the tag, branch or commit to move to")
    step("--continue", dest="resume", action="store_true", help="go on after a conflict")
    step("--abort", action="store_true", help="give up, and go back to where it started")
    parser.add_argument("--check", action="store_true", help="only report; write nothing")
    parser.set_defaults(handler=_rebase)

    parser = command("lint", "check each patch's message, files and requirements", tree)
    parser.add_argument("--force", action="store_true", help=any_tree)
    add_jobs_flag(parser, "code generators")
    parser.set_defaults(handler=_lint)

    example = f"{tree} batched-routing"
    parser = command("stack", "prepare pull requests, for ghstack or a fork", example)
    add = parser.add_argument
    which = "these patches and those they need (default: the first stack that upstream would take)"
    add("names", nargs="*", metavar="NAME", help=which)
    add("--base", metavar="BRANCH", help="the branch to merge into (default: the remote's own)")
    add("--remote", default="origin", metavar="NAME", help="upstream's remote (default: origin)")
    add("--fork", metavar="REMOTE", help="make a branch for each patch, to push to this remote")
    add("--force", action="store_true", help=any_tree)
    parser.set_defaults(handler=_stack)
