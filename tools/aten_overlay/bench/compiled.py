"""Times training steps under torch.compile against the eager ones, both with the overlay."""

from collections.abc import Iterator, Sequence
from functools import partial

import torch

from .. import OverlayError, enabled
from .families.steps import OPS as STEPS
from .families.steps import Step
from .measure import Case, checked, prepare
from .timing import Contender, interleaved


def table(cases: Sequence[Case], rounds: int) -> Iterator[str]:
    cases = [case for case in cases if case.op in STEPS]
    if not cases:
        raise OverlayError(f"--compiled times steps: choose --ops from {', '.join(STEPS)}")
    yield "| Step | dtype | n | Batch | Eager, ms | Compiled, ms | Compiled over eager |"
    yield "|---|---|--:|--:|--:|--:|--:|"
    for case in cases:
        system, eager = prepare(case)
        assert isinstance(eager.func, Step)
        torch.compiler.reset()
        forward = torch.compile(eager.func.forward, fullgraph=True, dynamic=False)
        compiled = partial(Step(forward), *eager.args)
        with enabled():
            checked("torch.compile", case, system, compiled())
            contenders = {"eager": Contender(eager), "compiled": Contender(compiled)}
            before, after = interleaved(contenders, rounds, case.device).values()
        times = f"{before * 1e3:.2f} | {after * 1e3:.2f} | {after / before:.2f}"
        yield f"| {case.op} | {case.dtype} | {case.n} | {case.batch} | {times} |"
