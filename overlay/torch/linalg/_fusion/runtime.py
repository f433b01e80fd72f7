"""The op that runs a region, batched_linalg::fused."""

import array
import functools
import math
import operator
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .build import build
from .moves import Layout, describe, output_layouts
from .recipe import Recipe, evaluate

# See kSweepsForEachValue.
USUAL_SWEEPS = 30


class Call(NamedTuple):
    """What an observer is told of a region that has run."""

    ops: str
    ending: str
    dtype: str
    batch: int
    # "fused", or "rescued" if the ops then ran one by one.
    route: str
    nanoseconds: int


observers: list[Callable[[Call], None]] = []
counts: Counter[str] = Counter()


def _sweep_limit() -> int:
    limit: int = torch.ops.batched_linalg.set_sweep_limit(USUAL_SWEEPS)
    if limit != USUAL_SWEEPS:
        torch.ops.batched_linalg.set_sweep_limit(limit)
    return limit


class Runner:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.kernel = build(recipe.body, recipe.dtype)
        self.plan = functools.lru_cache(maxsize=64)(self._plan)

    def symbols(self, sizes: Any) -> dict[str, Any]:
        return dict(zip(self.recipe.symbols, sizes, strict=True))

    def _plan(self, inputs: tuple[Any, ...], numbers: tuple[int, ...]) -> tuple[Any, ...]:
        symbols = self.symbols(numbers[:-1])
        scalars = [torch.tensor(x, dtype=torch.int64, device="cpu") for x in numbers]
        outputs = output_layouts(self.recipe, symbols)
        layouts = [Layout(*x) for x in inputs] + [Layout((), (), torch.int64)] * len(numbers)
        return describe(self.recipe, layouts + outputs, symbols), scalars, outputs

    @functools.cached_property
    def unfused(self) -> Callable[..., Any]:
        import torch._inductor.inductor_prims

        names = {"torch": torch, "device": torch.device, "operator": operator}
        names |= {"inf": math.inf, "nan": math.nan}
        exec(self.recipe.unfused, names)
        return functools.partial(names["forward"], None)

    def __call__(self, inputs: list[Tensor], sizes: list[int]) -> list[Tensor]:
        start, recipe = time.perf_counter_ns(), self.recipe
        description, scalars, layouts = self.plan(
            tuple([(x.shape, x.stride(), x.dtype) for x in inputs]),
            (*sizes, _sweep_limit() if recipe.iterates else 0),
        )
        outputs = [
            torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
            for shape, strides, dtype in layouts
        ]
        pointers = array.array("Q", [x.data_ptr() for x in (*inputs, *scalars, *outputs)])
        fails = not self.kernel or self.kernel(
            description.buffer_info()[0], pointers.buffer_info()[0]
        )
        route = "rescued" if fails else "fused"
        counts[f"region.{route}"] += 1
        if observers:
            batch, spent = (
                evaluate(recipe.batch, self.symbols(sizes)),
                time.perf_counter_ns() - start,
            )
            for observer in tuple(observers):
                observer(Call(recipe.ops, recipe.ending, recipe.dtype, batch, route, spent))
        if fails:
            for output, value in zip(outputs, self.unfused(*inputs, *sizes), strict=True):
                output.copy_(value)
        return outputs


# By the hashes of their recipes.
runners: dict[str, Runner] = {}


def _runner(key: str, recipe: str) -> Runner:
    if key not in runners:
        runners[key] = Runner(Recipe.decode(recipe))
    return runners[key]


def _run(inputs: list[Tensor], sizes: list[int], key: str, recipe: str) -> list[Tensor]:
    return _runner(key, recipe)(inputs, sizes)


def _shapes(inputs: list[Tensor], sizes: list[Any], key: str, recipe: str) -> list[Tensor]:
    runner = _runner(key, recipe)
    return [
        inputs[0].new_empty_strided(shape, strides, dtype=dtype)
        for shape, strides, dtype in output_layouts(runner.recipe, runner.symbols(sizes))
    ]


_library = torch.library.Library("batched_linalg", "FRAGMENT")
_library.define(
    "fused(Tensor[] inputs, SymInt[] sizes, str key, str recipe) -> Tensor[]",
    tags=(torch.Tag.flexible_layout,),
)
_library.impl("fused", _run, "CPU")
torch.library.register_fake("batched_linalg::fused", _shapes, lib=_library)
