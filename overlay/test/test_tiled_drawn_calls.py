# Owner(s): ["module: linear algebra"]
"""The ops between the solves give stock's bits, strides and errors, on calls drawn at random.

BATCHED_LINALG_CALLS sets the number of calls of each kind.
"""

import math
import os
import platform
import random

import torch
from torch import linalg
from torch.testing._internal.common_utils import (
    TestCase,
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)

from batched_linalg_utils import as_tuple, beside_a_guard_page, bits, policy, threads

CALLS = int(os.environ.get("BATCHED_LINALG_CALLS", "60"))
REALS = (torch.float32, torch.float64)
COMPLEX = (torch.complex64, torch.complex128)
MOVABLE = (*REALS, *COMPLEX, torch.int32, torch.int64)
SPECIAL = (0.0, -0.0, 0.0, -0.0, 1.0, 1.0, -1.0, 1e-42, 3e38, math.inf, -math.inf, math.nan)
SIDES = (1, 2, 2, 3, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 17, 20, 33)


class Draw(random.Random):
    def shape(self):
        """A batch of small matrices. Some are large enough for threads and for shuffles."""
        sides = self.choices(SIDES, k=self.choice((1, 2, 2)))
        outer = self.choice(([], [], [], [2], [5]))
        count = self.choice((50, 3000, 9000, 50_000)) // math.prod(sides + outer)
        return [*outer, count + self.randint(2, 9), *sides]

    def numbers(self, shape, dtype, special):
        if dtype.is_complex:
            return torch.view_as_complex(self.numbers([*shape, 2], dtype.to_real(), special))
        if dtype == torch.bool:  # Any byte but zero is true.
            flags = torch.rand(shape) < self.choice((0.03, 0.5, 0.97))
            return (flags * torch.randint(1, 256, shape, dtype=torch.uint8)).view(dtype)
        if not dtype.is_floating_point:
            return torch.randint(-(2**31), 2**31, shape, dtype=dtype)
        x = torch.randn(shape, dtype=dtype) * torch.randn(shape).exp()
        picks = torch.tensor(special, dtype=dtype)[torch.randint(len(special), shape)]
        return picks.where(torch.rand(shape) < self.choice((0, 0.02, 0.6)), x)

    def tensor(self, shape, dtype, special=SPECIAL):
        """Dense, permuted, sliced or expanded, and next to memory that must not be read."""
        order = list(range(len(shape)))
        if self.random() < 0.25:
            order[-2:] = order[:-3:-1]
        elif self.random() < 0.1:
            self.shuffle(order)
        sizes, cuts = [shape[d] for d in order], [slice(None)] * len(shape)
        d, kind = self.choice((-1, self.randrange(len(shape)))), self.random()
        if kind < 0.2:
            start, step = self.randint(0, 3), self.choice((1, 1, 2, 4))
            sizes[d], cuts[d] = start + (sizes[d] - 1) * step + 1, slice(start, None, step)
        elif kind < 0.25:
            sizes[d] = 1
        x = beside_a_guard_page(self.numbers(sizes, dtype, special), self.random() < 0.7)
        return x[tuple(cuts)].permute([order.index(d) for d in range(len(shape))]).expand(shape)

    def operands(self, *dtypes, special=SPECIAL):
        """Tensors that broadcast together."""
        shape = self.shape()
        shapes = [
            [size if self.random() < 0.7 else 1 for size in shape][self.random() < 0.2 :]
            for _ in dtypes
        ]
        shapes[self.randrange(len(dtypes))] = shape
        return [self.tensor(*pair, special) for pair in zip(shapes, dtypes, strict=True)]

    def reduction(self, function, dtypes, several=True):
        x = self.tensor(self.shape(), self.choice(dtypes))
        dim = self.choice((-1, -1, -2, self.randrange(x.dim())))
        if several and x.dim() > 2 and self.random() < 0.4:
            dim = self.choice(((-2, -1), (-1, -2), (-3, -1)))
        elif x.dim() > 2 and self.random() < 0.15:
            x, dim = x.diagonal(0, -2, -1), -1
        keep = self.random() < 0.3
        return lambda x: function(x, dim=dim, keepdim=keep), x


def arithmetic(draw):
    dtype = draw.choice(REALS)
    return draw.choice((torch.add, torch.sub, torch.mul, torch.div)), *draw.operands(dtype, dtype)


def copy(draw):
    dtype = draw.choice(MOVABLE)
    a, b = draw.operands(dtype, dtype)
    return lambda a, b: torch.empty_like(a + b).copy_(b), a, b


def complex_sum(draw):
    dtype = draw.choice(COMPLEX)
    forms = (torch.add, torch.sub, lambda a, b: a + b.conj(), lambda a, b: (a * b).sub_(b))
    return draw.choice(forms), *draw.operands(dtype, dtype)


def complex_by_real(draw):
    dtype = draw.choice(COMPLEX)
    special = draw.choice((SPECIAL, (0.0, -0.0, math.inf), (1e-30, -1e-30, 1e-200, -1e-200)))
    forms = (torch.mul, torch.div, lambda z, r: r * z, lambda z, r: (z + r).mul_(r))
    return draw.choice(forms), *draw.operands(dtype, dtype.to_real(), special=special)


def comparison(draw):
    dtype = draw.choice(REALS)
    a, b = draw.operands(dtype, dtype)
    numbers = (*SPECIAL, 1, True, 0.1, 1e50, 2**60 + 1)
    other = draw.choice((b, b, b.new_tensor(1.0), draw.choice(numbers), draw.choice(numbers)))
    return draw.choice((torch.eq, torch.ne, torch.lt, torch.le, torch.gt, torch.ge)), a, other


def selection(draw):
    dtype = draw.choice(MOVABLE)
    forms = (
        torch.where,
        lambda mask, a, b: torch.where(mask, 2, b),
        lambda mask, a, b: a.masked_fill(mask, -3),
        lambda mask, a, b: a.clone().masked_fill_(mask, 1e50),
    )
    return draw.choices(forms, (4, 2, 2, 1))[0], *draw.operands(torch.bool, dtype, dtype)


def function_of_rows(draw):
    x = draw.tensor(draw.shape(), draw.choice(REALS))
    x = x.diagonal(0, -2, -1) if x.dim() > 2 and draw.random() < 0.5 else x[..., :-1]
    return draw.choice((torch.log, torch.exp, torch.sqrt)), x


def joining(draw):
    shape, dtype, count = draw.shape(), draw.choice(MOVABLE), draw.choice((2, 2, 3, 4, 9))
    dim = draw.choice((-1, -1, -2))
    if draw.random() < 0.4:
        parts = [draw.tensor(shape[:-1], dtype) for _ in range(count)]
        return lambda *parts: torch.stack(parts, dim), *parts
    parts = []
    for _ in range(count):
        shape[dim] = draw.randint(1, 5)
        parts.append(draw.tensor(shape, dtype))
    return lambda *parts: torch.cat(parts, dim), *parts


def indexing(draw):
    x = draw.tensor(draw.shape(), draw.choice(MOVABLE))
    places = draw.choice(((), (1,), (3,), (4,), (7,), (2, 3)))
    beyond = draw.random() < 0.05
    i, j = (torch.randint(-size, size + beyond, places) for size in x.shape[-2:])
    index = draw.choice(((..., j), (..., j.int()), (..., i, slice(None)), (..., i, j)))
    return lambda x: x[index], x


def total(draw):
    return draw.reduction(draw.choice((torch.sum, torch.mean)), REALS)


def norm(draw):
    ord = draw.choice((2, 2, 2, 1, math.inf, -math.inf))
    return draw.reduction(lambda x, **options: linalg.vector_norm(x, ord, **options), REALS)


def matrix_norm(draw):
    x = draw.tensor([*draw.shape(), draw.randint(2, 6)], draw.choice(REALS))
    return linalg.matrix_norm, x, draw.choice(("fro", 1, -1, math.inf, -math.inf))


def extreme_value(draw):
    return draw.reduction(draw.choice((torch.amax, torch.amin)), REALS)


def extreme_place(draw):
    function = draw.choice((torch.max, torch.min, torch.argmax, torch.argmin))
    return draw.reduction(function, REALS, several=False)


def all_or_any(draw):
    return draw.reduction(draw.choice((torch.all, torch.any)), (torch.bool,))


def whole_all_or_any(draw):
    shape, usual = draw.shape(), draw.choice((0, 1, 2))
    x = beside_a_guard_page(torch.full(shape, usual, dtype=torch.uint8), at_end=True)
    x.view(-1)[draw.choice((0, -1, draw.randrange(x.numel())))] = draw.choice((0, 1, 2))
    return draw.choice((torch.all, torch.any)), x.view(torch.bool).movedim(0, draw.randint(0, 1))


def cross(draw):
    shape, dtype, dim = draw.shape(), draw.choice(REALS), draw.choice((-1, -1, -2))
    shape[dim] = 3
    other = [size if size == 3 or draw.random() < 0.8 else 1 for size in shape]
    a, b = draw.tensor(shape, dtype), draw.tensor(other, dtype)
    return lambda a, b: linalg.cross(a, b, dim=dim), a, b


KINDS = {
    "elementwise": [
        *(arithmetic, copy, complex_sum, complex_by_real, comparison, selection),
        *(function_of_rows, joining, indexing),
    ],
    "reduction": [norm, matrix_norm, extreme_place, all_or_any, whole_all_or_any],
    "cross": [cross],
}
if platform.machine() == "x86_64":
    KINDS["sum"] = [total]
    KINDS["reduction"].append(extreme_value)


def outcome(function, *arguments):
    """The results' layouts and bits, or the error. The sign of a NaN is the compiler's choice."""
    try:
        results = as_tuple(function(*arguments))
    except (RuntimeError, IndexError) as error:
        return str(error).partition("\n")[0], []
    layouts = [(x.dtype, x.shape, x.stride()) for x in results]
    numbers = [torch.view_as_real(x.resolve_conj()) if x.is_complex() else x for x in results]
    return layouts, [bits(x.nan_to_num(7.5, math.inf, -math.inf)) for x in numbers]


class TestDrawnCalls(TestCase):
    @parametrize(
        "op, kind",
        [(op, kind) for op, kinds in KINDS.items() for kind in kinds],
        name_fn=lambda op, kind: kind.__name__,
    )
    def test_as_on_stock(self, op, kind):
        taken = {"tiled": 0, "auto": 0}
        for seed in range(CALLS):
            torch.manual_seed(seed)
            with policy("stock"), threads(1):
                call = kind(Draw(seed))
            label = [(x.dtype, x.shape, x.stride()) if torch.is_tensor(x) else x for x in call]
            with threads(2 if seed % 8 == 0 else 1):
                with policy("stock"):
                    layouts, expected = outcome(*call)
                for route in taken:
                    before = torch.ops.batched_linalg.route_counts()[f"{op}.tiled"]
                    with policy(route):
                        own_layouts, results = outcome(*call)
                    taken[route] += torch.ops.batched_linalg.route_counts()[f"{op}.tiled"] > before
                    self.assertTrue(own_layouts == layouts, (seed, label, own_layouts, layouts))
                    self.assertTrue(all(map(torch.equal, results, expected)), (seed, route, label))
        self.assertGreater(taken["tiled"], CALLS // 4)
        if torch.backends.cpu.get_cpu_capability().startswith("AVX"):
            self.assertGreater(taken["auto"], 0)


instantiate_parametrized_tests(TestDrawnCalls)

if __name__ == "__main__":
    run_tests()
