"""Calls whose shapes, dtype, layouts and batch are drawn at random, for the sweep."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any

import torch
from torch import Tensor

from .op import Op
from .ops import OPS
from .systems import System

LONGEST_SIDE, LONGEST_THIN_SIDE, MOST_BYTES = 128, 4096, 2 * 10**6
PRODUCTS = ("bmm", "baddbmm", "mm", "matmul")
# These take matrices of any shape.
RECTANGULAR = ["qr", "geqrf", "svdvals", "pinv", "lstsq", "lstsq_gels", "lstsq_gelsd", "tril"]
RECTANGULAR += ["sum", "transposed_copy", "qr_backward", "svd_backward", "lstsq_backward"]
RECTANGULAR += ["times_real", "where", "stack", "index", "matrix_sum", "reduction", "vector_norm"]
RECTANGULAR += ["max", "all"]
SIXTEEN_BITS = ("bfloat16", "float16")


def _padded(x: Tensor) -> Tensor:
    return torch.nn.functional.pad(x, (1, 2))[..., 1:-2]


# All but the last keep the values.
LAYOUTS: dict[str, Callable[[Tensor], Tensor]] = {
    "dense": Tensor.contiguous,
    "transposed": lambda x: x.mT.contiguous().mT,
    "adjoint": lambda x: x.mH.resolve_conj().contiguous().mH,
    "padded": _padded,
    "every other": lambda x: x.repeat_interleave(2, 0)[::2],
    "batch last": lambda x: x.movedim(0, -1).contiguous().movedim(-1, 0),
    "expanded": lambda x: x[:1].expand_as(x),
}
WEIGHTS_OF_LAYOUTS = (12, 4, 2, 2, 1, 1, 1)


@dataclass(frozen=True)
class Draw:
    op: str
    function: Callable[..., Any]
    arguments: tuple[Tensor, ...]
    # Real multiply-adds in the whole call.
    fmas: float
    layouts: tuple[str, ...] = ()

    def __str__(self) -> str:
        shapes = (
            f"{'x'.join(map(str, x.shape))} {layout}".removesuffix(" dense")
            for x, layout in zip(self.arguments, self.layouts, strict=True)
        )
        return f"{str(self.arguments[0].dtype).removeprefix('torch.')}: {', '.join(shapes)}"


def _up_to(random: Random, most: float) -> int:
    """Each doubling is as likely as any other."""
    return int(math.exp(random.uniform(0, math.log(max(most, 1) + 1))))


def _side(random: Random) -> int:
    return random.randint(2, 8) if random.random() < 0.4 else _up_to(random, LONGEST_SIDE)


def _sides(random: Random, count: int) -> list[int]:
    """A third of the time one side is long, and the others are then short."""
    if random.random() > 1 / 3:
        return [_side(random) for _ in range(count)]
    sides = [random.randint(1, 16) for _ in range(count)]
    sides[random.randrange(count)] = 16 * _up_to(random, LONGEST_THIN_SIDE / 16) + sides[0] - 16
    return sides


def _batch(random: Random, entries: int, dtype: torch.dtype) -> int:
    """The larger of two draws, so that most batches outweigh the cost of a call."""
    return max(_up_to(random, MOST_BYTES / (entries * dtype.itemsize)) for _ in range(2))


def _product(name: str, random: Random, dtype: torch.dtype) -> Draw:
    m, k, n = _sides(random, 3)
    batch = _batch(random, max(m * k, k * n, m * n), dtype)
    shapes: list[tuple[int, ...]] = [(batch, m, k), (batch, k, n)]
    if name == "baddbmm":
        shapes.insert(0, (batch, m, n))
    elif name == "mm":
        shared = random.randrange(2)
        shapes[shared] = shapes[shared][1:]
    elif name == "matmul":
        inner = random.randint(2, 8)
        outer = -(-batch // inner)
        batches = random.sample([(outer, inner), random.choice([(outer, 1), (1, inner)])], 2)
        batch, shapes = outer * inner, [(*batches[0], m, k), (*batches[1], k, n)]
    arguments = tuple(torch.randn(shape, dtype=dtype) for shape in shapes)
    return Draw(name, OPS[name].function, arguments, batch * m * k * n)


def _call(name: str, op: Op, random: Random, dtype: torch.dtype) -> Draw:
    m, n = _sides(random, 2) if name in RECTANGULAR else [_side(random)] * 2
    sides = random.choice([1, 1, _side(random), _up_to(random, LONGEST_THIN_SIDE / m * 8)])
    batch = _batch(random, op.length(m) * max(n, sides), dtype)
    if name in RECTANGULAR:
        system = System(*(torch.randn(batch, m, k, dtype=dtype) for k in (n, sides)))
    else:
        system = op.kind(System.random(batch, n, sides, dtype, "cpu"))
    fmas = batch * op.fmas(min(m, n), sides) * max(m, n) / min(m, n)
    return Draw(name, op.function, op.arguments(system), fmas)


def _laid_out(draw: Draw, random: Random) -> Draw:
    names: list[str] = []
    for x in draw.arguments:
        choices = list(LAYOUTS)[: 1 if x.dim() < 2 else 4 if x.dim() == 2 else None]
        names += random.choices(choices, WEIGHTS_OF_LAYOUTS[: len(choices)])
    # Factors belong to their pivots, so the two are not expanded apart.
    if len(names) == 3 and draw.op not in PRODUCTS:
        names = [name.replace("expanded", "dense") for name in names]
    arguments = (LAYOUTS[name](x) for name, x in zip(names, draw.arguments, strict=True))
    return replace(draw, arguments=tuple(arguments), layouts=tuple(names))


def draw(name: str, dtypes: Sequence[str] | None, random: Random) -> Draw:
    """A call of this op. Products have 16-bit dtypes too, unless the dtypes are given."""
    usual = ("float32", "float32", "float64", "float64", "complex64", "complex128")
    dtype = getattr(torch, random.choice(dtypes or usual + SIXTEEN_BITS * (name in PRODUCTS)))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(random.getrandbits(32))
        if name in PRODUCTS:
            drawn = _product(name, random, dtype)
        else:
            drawn = _call(name, OPS[name], random, dtype)
    return _laid_out(replace(drawn, fmas=drawn.fmas * (4 if dtype.is_complex else 1)), random)
