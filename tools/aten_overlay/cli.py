"""The aten-overlay command."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from . import __version__
from .bench import options as bench_options
from .build import suites, wheel
from .build.fetch import fetch
from .build.places import Host, place_for
from .commands import require
from .dropin import deploy, launch, process
from .errors import OverlayError
from .flags import add_jobs_flag, add_root_flag, add_tree_flags, existing_tree
from .locking import locked
from .maintain import options as maintain_options
from .maintain.commit import commit_series
from .maintain.ledger import Ledger
from .pin import Pin
from .series import actions
from .series.model import load_series


def _apply(args: argparse.Namespace) -> None:
    modes = [f"--{mode}" for mode in ("check", "revert", "status", "commit") if getattr(args, mode)]
    steps = [f"--{step}" for step in ("build", "test") if getattr(args, step)]
    if args.revert or args.status:
        steps += [f"--{step}" for step in ("fetch", "only") if getattr(args, step)]
    elif args.commit and args.only:  # An export would drop the other patches.
        steps.append("--only")
    if (modes and steps) or ((args.status or args.commit) and len(modes) > 1):
        raise OverlayError(f"{' and '.join(modes + steps)} do not go together")
    require("git", advice="Install git.")
    if args.revert:  # It needs only the tree's own state, whatever has become of the series.
        with locked(tree := existing_tree(args)):
            return actions.revert(tree, args.project, args.check)
    if args.status:
        return _status(args)

    pin, whole = Pin.load(args.project), load_series(args.project)
    series = whole.only(args.only) if args.only else whole
    if args.fetch:
        fetch(pin, args.torch_src.resolve(), args.fetch, args.mirror)
    with locked(tree := existing_tree(args)) as lock:
        if not args.force:
            pin.check(tree)
        if args.commit:
            return commit_series(Ledger(tree), args.project, series)
        actions.apply(tree, series, pin, whole, args.check)
        if args.build:
            place = place_for(tree, pin, args.build_root, args.mirror)
            print(wheel.build(place, pin, args.jobs, lock), flush=True)
    if args.test:
        _test(args)


def _status(args: argparse.Namespace) -> None:
    require("git", advice="Install git.")
    pin, series = Pin.load(args.project), load_series(args.project)
    with locked(tree := existing_tree(args)):
        if why := pin.mismatch(tree):
            print(f"{tree} {why}.")
        actions.status(tree, series, pin)


def _with_installed_wheel(args: argparse.Namespace) -> Host:
    pin = Pin.load(args.project)
    with locked(tree := existing_tree(args)):
        built = wheel.find_wheel(tree, pin)
        place = place_for(tree, pin, args.build_root, None)
        wheel.install(place, built)
    return place


def _test(args: argparse.Namespace) -> None:
    suites.run_suites(_with_installed_wheel(args), args.jobs, load_series(args.project))


def _run(args: argparse.Namespace) -> None:
    if args.torch_src is None:
        launch.launch(args.command, args.strict, args.report, args.json)
    if args.strict or args.report or args.json:
        raise OverlayError("--strict, --report and --json are for the drop-in: drop --torch-src")
    process.become(_with_installed_wheel(args).with_wheel(args.command))


def _compile(args: argparse.Namespace) -> None:
    if args.wheel:
        print(deploy.build_wheel(args.isa, args.wheel))
    else:
        print(*deploy.fill_cache(args.isa).values(), sep="\n")


def _bench(args: argparse.Namespace) -> None:
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler logs every start and stop
    try:
        from .bench.run import run
    except ModuleNotFoundError as error:
        raise OverlayError(f"bench needs {error.name}: pip install {error.name}") from error
    run(args)


def _add_apply_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--only",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="these patches and those they need",
    )
    add(
        "--fetch",
        nargs="?",
        const="git",
        choices=("git", "debian"),
        help="first get the pinned source, unless DIR has it (default: git)",
    )
    add("--mirror", metavar="URL", help="the git repository or Debian mirror to fetch from")
    add("--force", action="store_true", help="try a tree that is not the pinned version")
    add("--test", action="store_true", help="then run upstream's tests and ours on the wheel")
    add_jobs_flag(parser)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="aten-overlay", description="Fast batched torch.linalg.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, text: str, example: str) -> argparse.ArgumentParser:
        epilog = f"Example: aten-overlay {name} {example}"
        sub = commands.add_parser(name, help=text, description=text, epilog=epilog)
        if name not in ("bench", "compile"):
            add_tree_flags(sub, required=name != "run")
        if name in ("apply", "build", "test", "run"):
            add_root_flag(sub)
        return sub

    apply = command("apply", "apply the series to a PyTorch tree", "--torch-src ../pytorch --fetch")
    _add_apply_flags(apply)
    apply.add_argument("--build", action="store_true", help="then build the wheel")
    apply.add_argument("--check", action="store_true", help="only rehearse; change nothing")
    apply.add_argument("--revert", action="store_true", help="take the series out again")
    apply.add_argument("--status", action="store_true", help="say what is applied")
    apply.add_argument(
        "--commit", action="store_true", help="make one commit a patch, to edit with git and export"
    )
    apply.set_defaults(handler=_apply)

    status = command("status", "say what is applied to a PyTorch tree", "--torch-src ../pytorch")
    status.set_defaults(handler=_status)

    build = command("build", "apply the series and build the wheel", "--torch-src ../pytorch")
    _add_apply_flags(build)
    build.set_defaults(
        handler=_apply, build=True, check=False, revert=False, status=False, commit=False
    )

    test = command("test", "run upstream's tests and ours on the wheel", "--torch-src ../pytorch")
    add_jobs_flag(test)
    test.set_defaults(handler=_test)

    run = command(
        "run",
        "run a command with the drop-in on, or with --torch-src on that tree's wheel",
        "--report -- python3 train.py",
    )
    run.add_argument("--strict", action="store_true", help="fail if the kernels cannot be loaded")
    run.add_argument("--report", action="store_true", help="end with a table of calls, on stderr")
    run.add_argument("--json", type=Path, metavar="FILE", help="write that report as JSON")
    run.add_argument("command", nargs="+", metavar="COMMAND", help="put -- before it")
    run.set_defaults(handler=_run)

    compile_ = command("compile", "compile the drop-in now, into its cache", "--wheel dist")
    compile_.add_argument(
        "--isa",
        nargs="+",
        action="extend",
        type=str.upper,
        help="from avx512, avx2 and default (default: all that this kind of processor may have)",
    )
    compile_.add_argument(
        "--wheel", type=Path, metavar="DIR", help="also make a binary wheel for this torch, in DIR"
    )
    compile_.set_defaults(handler=_compile)

    maintain_options.add_commands(command)

    bench = command(
        "bench", "time stock torch against the overlay", "--ops solve --sizes 2-8 --plot"
    )
    bench_options.add_arguments(bench)
    bench.set_defaults(handler=_bench)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    try:
        args.handler(args)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (OverlayError, OSError) as error:
        print(f"aten-overlay: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("aten-overlay: interrupted. The same command carries on from here.", file=sys.stderr)
        return 128 + signal.SIGINT
    return 0
