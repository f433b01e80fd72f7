"""Times the chains under torch.compile, against stock, against our eager ops and against a peer."""

import importlib.util
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import geometric_mean
from types import FunctionType
from typing import Any

import torch
from torch import Tensor

from .. import OverlayError
from .chains import CHAINS, Chain
from .timing import Contender, interleaved
from .whole import SETTINGS

BATCHES = (100, 1000, 10**4, 10**5, 10**6)
# The check has warmed each step up, and one that takes this many seconds is steady.
ONCE_ABOVE = 0.1

STOCK_EAGER, STOCK_COMPILED = "stock", "stock's compiled code"
EAGER, COMPILED, PEER = "the overlay", "the overlay's compiled code", "Warp"

Seconds = Mapping[str, float]


def _step(function: Callable[..., Any], inputs: Sequence[Tensor]) -> Callable[[], list[Tensor]]:
    """It gives the results, and then the gradients of the inputs that need one."""
    leaves = [x for x in inputs if x.requires_grad]

    def step() -> list[Tensor]:
        found = function(*inputs)
        results = list(found) if isinstance(found, tuple) else [found]
        if leaves:
            results += torch.autograd.grad(results, leaves, [torch.ones_like(x) for x in results])
        return results

    return step


def _compile_apart(function: Any) -> Any:
    """torch.compile keeps graphs with the function's code, so each setting needs a copy of that."""
    code = function.__code__.replace()
    return torch.compile(FunctionType(code, function.__globals__, closure=function.__closure__))


def _check(title: str, contenders: Mapping[str, Contender], exact: Sequence[Tensor]) -> None:
    """Each result is held to its own size. It may have a few times the error that stock has."""
    errors = {}
    for name, contender in contenders.items():
        with contender.setting():
            pairs = zip(contender.call(), exact, strict=True)
            errors[name] = torch.stack([(x.detach() - y).norm() / y.norm() for x, y in pairs])
    limits = 4 * errors[STOCK_EAGER].maximum(errors[STOCK_COMPILED]) + 1e-5
    for name, error in errors.items():
        if not (error <= limits).all():
            raise OverlayError(f"{title}: {name} gave a wrong result, off by {error.max():.2g}")


def _measure(
    chain: Callable[[int], Chain], batches: Sequence[int], peer: Any, rounds: int
) -> Iterator[Seconds]:
    """With several batches, their size is left open, so that one compile serves them all."""
    torch.compiler.reset()
    function, example = chain(0)
    on_stock, on_ours = _compile_apart(function), _compile_apart(function)
    for batch in batches:
        torch.manual_seed(0)
        with SETTINGS["stock"]():
            _, inputs = chain(batch)
            wide = [x.detach().double().requires_grad_(x.requires_grad) for x in inputs]
            exact = [x.detach() for x in _step(function, wide)()]
        for x, empty in zip(inputs, example, strict=True):
            if len(batches) > 1 and len(empty) == 0:
                torch._dynamo.maybe_mark_dynamic(x, 0)
        contenders = {
            STOCK_EAGER: Contender(_step(function, inputs), SETTINGS["stock"]),
            STOCK_COMPILED: Contender(_step(on_stock, inputs), SETTINGS["stock"]),
            EAGER: Contender(_step(function, inputs), SETTINGS["overlay"]),
            COMPILED: Contender(_step(on_ours, inputs), SETTINGS["overlay"]),
        }
        if peer:
            contenders[PEER] = Contender(peer(*inputs))
        _check(f"{chain.__name__} with a batch of {batch}", contenders, exact)
        yield interleaved(contenders, rounds, "cpu", once_above=ONCE_ABOVE)


def _peers() -> Mapping[str, Any]:
    if importlib.util.find_spec("warp") is None:
        return {}
    from .peer_chains import PEERS

    return PEERS


def _gains(seconds: Seconds) -> tuple[float, float]:
    best_of_stock = min(seconds[STOCK_EAGER], seconds[STOCK_COMPILED])
    return best_of_stock / seconds[COMPILED], seconds[EAGER] / seconds[COMPILED]


def table(batches: Sequence[int], rounds: int) -> Iterator[str]:
    """A cell has the speed-up over stock's better time, and that over our eager time."""

    def row(title: str, cells: Sequence[Sequence[float]], text: object) -> str:
        figures = (" / ".join(f"{gain:.1f}" for gain in cell) for cell in cells)
        return f"| {title} | {' | '.join(figures)} | {text} |"

    yield f"| Chain | {' | '.join(f'{batch:,}' for batch in batches)} | What it does |"
    yield f"|---|{'--:|' * len(batches)}---|"
    peers, gains, peer_rows = _peers(), [], []
    for chain in CHAINS:
        name = chain.__name__
        times = list(_measure(chain, batches, peers.get(name), rounds))
        gains.append([_gains(seconds) for seconds in times])
        yield row(name, gains[-1], chain.__doc__)
        if name in peers:
            cells = [[seconds[PEER] / seconds[COMPILED]] for seconds in times]
            peer_rows.append(row(f"{name}, over Warp", cells, ""))
    by_batch = zip(*gains, strict=True)
    means = [list(map(geometric_mean, zip(*column, strict=True))) for column in by_batch]
    yield row("Geometric mean", means, "")
    yield from peer_rows
    if not peers:
        yield ""
        yield "Warp was left out, since it is not installed. The extra aten-overlay[peers] has it."
