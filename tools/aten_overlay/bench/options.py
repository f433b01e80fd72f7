"""The benchmark's flags. This module loads no torch, so that --help needs none."""

import argparse
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from .families import op_names

T = TypeVar("T")

OP_NAMES = op_names()
DTYPES = ("float32", "float64", "complex64", "complex128")
PEERS = ("numpy", "jax", "mkl", "libxsmm")
DEFAULT_SIZES = (3, 8, 16, 32)
LARGEST_SIDE = 8192
LARGEST_INPUT_BYTES = 2 * 10**9


@dataclass(frozen=True)
class Batch:
    """A number of matrices, or as many as fill a number of bytes."""

    amount: int
    in_bytes: bool = False

    def count(self, matrix_bytes: int) -> int:
        return max(1, self.amount // matrix_bytes) if self.in_bytes else self.amount


MEGABYTE = Batch(10**6, in_bytes=True)
OUT_OF_CACHE = Batch(64 * 10**6, in_bytes=True)


def positive(word: str) -> int:
    if not word.isdecimal() or int(word) < 1:
        raise argparse.ArgumentTypeError(f"'{word}' is not a whole number from 1")
    return int(word)


def _sizes(word: str) -> Sequence[int]:
    first, dash, last = word.partition("-")
    sizes = range(positive(first), positive(last if dash else first) + 1)
    if not sizes or sizes[-1] > LARGEST_SIDE:
        raise argparse.ArgumentTypeError(f"'{word}' is not a rising range up to {LARGEST_SIDE}")
    return sizes


def _batch(word: str) -> Sequence[Batch]:
    if size := re.fullmatch(r"(\d+(?:\.\d+)?)([kmg])b", word):
        return [Batch(int(float(size[1]) * 1000 ** ("kmg".index(size[2]) + 1)), in_bytes=True)]
    return [Batch(positive(word))]


def _one_of(names: Sequence[str]) -> Callable[[str], Sequence[str]]:
    def parse(word: str) -> Sequence[str]:
        if word not in names:
            raise argparse.ArgumentTypeError(f"'{word}' is not one of {', '.join(names)}")
        return [word]

    return parse


class _List(argparse.Action):
    """Joins the items of all words."""

    def __call__(self, parser: object, namespace: object, values: object, *_: object) -> None:
        assert isinstance(values, list)
        setattr(namespace, self.dest, list(dict.fromkeys(x for word in values for x in word)))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def add_list(flag: str, parse: Callable[[str], Sequence[T]], text: str) -> None:
        def parse_word(word: str) -> list[T]:
            return [item for part in word.lower().strip(",").split(",") for item in parse(part)]

        parser.add_argument(flag, type=parse_word, nargs="+", action=_List, help=text)

    add_list("--ops", _one_of(OP_NAMES), f"from {', '.join(OP_NAMES)} (default: all)")
    add_list("--sizes", _sizes, "matrix sides, such as 3 8-12 (default: 3 8 16 32)")
    add_list(
        "--batches",
        _batch,
        "counts, or sizes of A, such as 1 100 8MB (default: 1MB; with no --sizes either, "
        "also 64MB for the ops that wait for memory, and one op from 1 matrix to 256 MB)",
    )
    add_list("--dtypes", _one_of(DTYPES), f"from {', '.join(DTYPES)} (default: all)")
    add_list("--peers", _one_of(PEERS), f"also time these, where installed: {', '.join(PEERS)}")
    parser.add_argument("--rhs", type=positive, default=1, help="right-hand sides (default: 1)")
    parser.add_argument("--device", default="cpu", help="default: cpu")
    parser.add_argument("--threads", type=positive, help="default: torch's own choice")
    parser.add_argument("--rounds", type=positive, default=9, help="samples a row (default: 9)")
    parser.add_argument(
        "--draws", type=positive, default=8, help="draws of each op in a --sweep (default: 8)"
    )
    parser.add_argument(
        "--route",
        choices=("auto", "lanes", "tiled", "lapack"),
        default="auto",
        help="force a route",
    )
    parser.add_argument(
        "--json",
        nargs="?",
        const="-",
        metavar="FILE",
        help="write the rows as JSON; with no FILE to stdout, and the table to stderr",
    )
    parser.add_argument(
        "--plot",
        nargs="?",
        type=Path,
        const=Path("speedup.png"),
        metavar="FILE",
        help="draw speed-up against size (default FILE: speedup.png); needs matplotlib",
    )
    parser.add_argument(
        "--out",
        action="store_true",
        help="write the results to tensors that are there already, for the ops that take out=",
    )
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--programs", action="store_true", help="instead, time whole programs")
    instead.add_argument(
        "--chains",
        action="store_true",
        help="instead, time chains of ops under torch.compile (default: batches of 100 to 1000000)",
    )
    instead.add_argument(
        "--compiled",
        action="store_true",
        help="instead, time the steps, such as solve_backward, under torch.compile and without it",
    )
    instead.add_argument(
        "--shared",
        action="store_true",
        help="instead, time one matrix with many right-hand sides (default: n = 256, 1024 systems)",
    )
    instead.add_argument(
        "--scipy",
        nargs="*",
        metavar="FUNCTION",
        help="instead, compare the functions that torch lacks with SciPy (default: all, n = 2-16)",
    )
    instead.add_argument(
        "--thresholds",
        action="store_true",
        help="instead, fit the costs by which ops are routed, and judge the declared ones",
    )
    instead.add_argument(
        "--sweep",
        type=positive,
        metavar="SEED",
        help="instead, time calls of drawn shapes, dtypes, layouts and batches, and rank the worst",
    )
    instead.add_argument(
        "--page",
        type=Path,
        metavar="FILE",
        help="instead, write the manual's page of benchmarks, or with --device a GPU's figures",
    )
