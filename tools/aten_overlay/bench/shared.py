"""One matrix and many right-hand sides: stock, the overlay, and the batch folded by hand."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, linalg

from .. import enabled
from .timing import Contender, interleaved, peak_bytes

Solver = Callable[[Tensor, Tensor], Tensor]


def _identity_pivots(A: Tensor) -> Tensor:
    return torch.arange(1, A.size(-1) + 1, dtype=torch.int32, device=A.device)


# Each reads the lower triangular A as its matrix or as its factors.
SOLVERS: dict[str, Solver] = {
    "solve": linalg.solve,
    "lu_solve": lambda A, B: linalg.lu_solve(A, _identity_pivots(A), B),
    "solve_triangular": partial(linalg.solve_triangular, upper=False),
    "triangular_solve": lambda A, B: torch.triangular_solve(B, A, upper=False).solution,
    "cholesky_solve": lambda A, B: torch.cholesky_solve(B, A),
    "ldl_solve": lambda A, B: linalg.ldl_solve(A, _identity_pivots(A), B),
    "lstsq": lambda A, B: linalg.lstsq(A[(None,) * (B.dim() - 2)], B).solution,
}
# Other ways to share A with solve. Folded by hand, each is plain solve.
SPELLINGS: dict[str, Solver] = {
    "solve, expanded": lambda A, B: linalg.solve(A.expand(len(B), -1, -1), B),
    "solve, vmap": lambda A, B: torch.vmap(partial(linalg.solve, A))(B),
}
WITHOUT_BACKWARD = ("ldl_solve", "solve, expanded")


@dataclass(frozen=True)
class SharedRow:
    name: str
    # Both by contender: "stock", "overlay" and "by hand".
    seconds: dict[str, float]
    peak_bytes: dict[str, int]


def _by_hand(solver: Solver, A: Tensor, B: Tensor) -> Tensor:
    batch, n, k = B.shape
    return solver(A, B.transpose(0, 1).reshape(n, batch * k)).unflatten(1, (-1, k)).transpose(0, 1)


def _call(solver: Solver, A: Tensor, B: Tensor, backward: bool) -> Callable[[], object]:
    if not backward:
        return partial(solver, A, B)
    inputs = A.detach().requires_grad_(), B.detach().requires_grad_()
    return lambda: torch.autograd.grad(solver(*inputs), inputs, B)


def measure_shared(n: int, batch: int, rhs: int, rounds: int, device: str) -> Iterator[SharedRow]:
    generator = torch.Generator().manual_seed(0)
    A = (torch.randn(n, n, generator=generator).tril() / n + torch.eye(n)).to(device)
    B = torch.randn(batch, n, rhs, generator=generator).to(device)
    for name, solver in {**SOLVERS, **SPELLINGS}.items():
        by_hand = partial(_by_hand, SOLVERS.get(name, linalg.solve))
        for backward in (False,) if name in WITHOUT_BACKWARD else (False, True):
            contenders = {
                "stock": Contender(_call(solver, A, B, backward), partial(enabled, False)),
                "overlay": Contender(_call(solver, A, B, backward), enabled),
                "by hand": Contender(_call(by_hand, A, B, backward), partial(enabled, False)),
            }
            peaks = {}
            for label, contender in contenders.items():
                with contender.setting():
                    peaks[label] = peak_bytes(contender.call)
            # Stock can take a hundred times as long, and would flush the others' caches.
            seconds = interleaved({"stock": contenders.pop("stock")}, 1, device)
            seconds |= interleaved(contenders, 3 * rounds, device)
            yield SharedRow(name + (", with backward" if backward else ""), seconds, peaks)


def table(n: int, batch: int, rhs: int, rounds: int, device: str) -> Iterator[str]:
    yield f"A is ({n}, {n}) and B is ({batch}, {n}, {rhs}), in float32.\n"
    yield "| op | stock, ms | overlay, ms | by hand, ms | ratio | stock, MB | overlay, MB |"
    yield "|---|--:|--:|--:|--:|--:|--:|"
    for row in measure_shared(n, batch, rhs, rounds, device):
        cells = [f"{row.seconds[label] * 1e3:.1f}" for label in ("stock", "overlay", "by hand")]
        cells.append(f"{row.seconds['overlay'] / row.seconds['by hand']:.2f}")
        cells += [f"{row.peak_bytes[label] / 1e6:.1f}" for label in ("stock", "overlay")]
        yield f"| {row.name} | {' | '.join(cells)} |"
