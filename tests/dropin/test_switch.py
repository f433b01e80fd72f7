import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from textwrap import dedent

import pytest
import torch
from expecttest import assert_expected_inline
from torch import linalg

import aten_overlay
from aten_overlay.bench.shared import SOLVERS
from batched_linalg_measures import OPS
from scenario import REPOSITORY

A = torch.eye(3).repeat(500, 1, 1)


def takes_our_route():
    before = sum(aten_overlay.route_counts().values())
    linalg.inv(A)
    return sum(aten_overlay.route_counts().values()) > before


def test_importing_changes_nothing():
    program = "import sys, aten_overlay; assert 'torch' not in sys.modules"
    env = os.environ | {"PYTHONPATH": str(REPOSITORY / "tools")}
    subprocess.run([sys.executable, "-c", program], env=env, check=True)


def test_switching_leaves_the_dispatcher_alone():
    def tables():
        ops = ("linalg_inv_ex", "linalg_det", "_linalg_solve_ex", "linalg_lstsq", "tril.out")
        return [torch._C._dispatch_dump(f"aten::{op}") for op in ops]

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        aten_overlay.enable()
        before = tables()
        aten_overlay.enable()
    assert takes_our_route() and tables() == before
    aten_overlay.disable()
    aten_overlay.disable()
    assert not takes_our_route() and tables() == before


def test_no_hook_acts_once_disabled():
    aten_overlay.enable()
    aten_overlay.disable()
    before = aten_overlay.route_counts()
    for op in OPS.values():
        op.call(*op.arguments(A))
    one, B = torch.eye(40, requires_grad=True), torch.ones(100, 40, 2)
    for solver in SOLVERS.values():
        solver(one, B)
    torch.vmap(linalg.solve, (None, 0))(one, B)
    assert aten_overlay.route_counts() == before
    with pytest.raises(RuntimeError, match="must be 1D or 2D"):
        linalg.multi_dot([A, A, A])
    with pytest.raises(RuntimeError, match="without pivoting"):
        linalg.lu_factor(A, pivot=False)


def test_switching_while_other_threads_work():
    """The first enable() is among the switches, so this has a process of its own."""
    program = """
        import threading, torch, aten_overlay
        torch.set_num_threads(1)
        A, B = torch.randn(200, 4, 4) + 9 * torch.eye(4), torch.randn(200, 4, 2)
        expected, done, right = torch.linalg.solve(A, B), threading.Event(), []
        def work():
            while not done.is_set():
                right.append(torch.vmap(torch.linalg.solve)(A, B).allclose(expected, atol=1e-5))
        workers = [threading.Thread(target=work, daemon=True) for _ in range(3)]
        for worker in workers:
            worker.start()
        aten_overlay.enable()
        goal = len(right) + 3000
        while len(right) < goal and all(worker.is_alive() for worker in workers):
            aten_overlay.disable()
            aten_overlay.enable()
        done.set()
        for worker in workers:
            worker.join()
        assert all(right) and len(right) >= goal
    """
    env = os.environ | {"PYTHONPATH": str(REPOSITORY / "tools")}
    subprocess.run([sys.executable, "-c", dedent(program)], env=env, check=True)


@pytest.mark.parametrize("name", ["eigh", "svd"])
def test_ex_takes_lanes_without_touching_the_switch(name):
    seen = []

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function is getattr(linalg, name):
                with ThreadPoolExecutor(1) as other:
                    seen.append((aten_overlay.is_enabled(), other.submit(takes_our_route).result()))
            return function(*args, **(kwargs or {}))

    before = aten_overlay.route_counts().get(f"{name}.lanes", 0)
    with Watch():
        getattr(aten_overlay, f"{name}_ex")(A)
    assert seen == [(False, False)] and not takes_our_route()
    assert aten_overlay.route_counts()[f"{name}.lanes"] == before + 1


@pytest.mark.parametrize("outer", [False, True])
@pytest.mark.parametrize("inner", [False, True])
def test_a_block_restores_what_was_there_on_an_exception(outer, inner):
    with aten_overlay.enabled(outer):
        with pytest.raises(KeyError), aten_overlay.enabled(inner):
            assert takes_our_route() == inner
            raise KeyError
        assert takes_our_route() == aten_overlay.is_enabled() == outer


def test_explain():
    large = torch.eye(130).repeat(2, 1, 1)
    explanations = [aten_overlay.explain(linalg.solve, A, A)]
    with aten_overlay.forced("lanes"):
        explanations += [
            aten_overlay.explain(linalg.solve, 0 * A, A, left=False),
            aten_overlay.explain(linalg.solve, A[0], A),
            aten_overlay.explain(linalg.det, large),
            # Its later steps are the triangular solves that it is made of.
            aten_overlay.Explanation(
                aten_overlay.explain(linalg.lu_factor, large, pivot=False).steps[:1]
            ),
            aten_overlay.explain(linalg.inv, A[:0]),
            aten_overlay.explain(linalg.inv, A.to("meta")),
        ]
    assert_expected_inline(
        "".join(f"{e.route}\n{e}\n\n" for e in explanations),
        """\
stock
solve: stock (the overlay is not enabled)

lanes
solve: lanes (a batch of 500, 3x3: the route is forced)

lanes
solve: stock (a batch of 1, 3x3: A is broadcast, so it is factored once and goes on to lu_solve)
lu_factor: lanes (a batch of 1, 3x3: the route is forced)
lu_solve: lanes (a batch of 500, 3x3: the route is forced)

lapack
det: stock (a batch of 2, 130x130: no tiled kernel takes this shape and dtype, and lanes take sides up to 64)
lu_factor: lapack (a batch of 2, 130x130: no tiled kernel takes this shape and dtype, and lanes take sides up to 64)

blocked
lu_factor: blocked (a batch of 2, 130x130: no tiled kernel takes this shape and dtype, and lanes take sides up to 64)

stock
inv: stock (a batch of 0, 3x3: there is nothing to compute)
solve: stock (a batch of 0, 3x3: there is nothing to compute)
lu_factor: stock (a batch of 0, 3x3: there is nothing to compute)
lu_solve: stock (a batch of 0, 3x3: there is nothing to compute)

stock
inv: stock (the overlay has no route for this call)

""",
    )


def test_explain_prints_a_repeated_step_once():
    def work():
        for _ in range(3):
            linalg.cholesky(linalg.det(A)[:, None, None].exp())
        linalg.det(A[:99])

    with aten_overlay.forced("lanes"):
        explanation = aten_overlay.explain(work)
    assert len(explanation.steps) == 7
    assert_expected_inline(
        repr(explanation),
        """\
det: lanes (a batch of 500, 3x3: the route is forced), 3 times
cholesky: lanes (a batch of 500, 1x1: the route is forced), 3 times
det: lanes (a batch of 99, 3x3: the route is forced)""",
    )


def test_explain_gives_the_threshold():
    with aten_overlay.enabled():
        explanation = aten_overlay.explain(linalg.solve, A, A)
    assert explanation.route == "lanes" and "lanes win from a batch of" in explanation.reason


@pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"), reason="needs x86"
)
def test_larger_products_are_left_to_mkl_on_intel():
    on_intel = "GenuineIntel" in Path("/proc/cpuinfo").read_text()
    with aten_overlay.enabled():
        batches = [torch.ones(500, n, n, dtype=torch.float64) for n in (8, 9)]
        routes = [aten_overlay.explain(torch.bmm, X, X).route for X in batches]
    assert routes == [
        "tiled",
        "stock" if on_intel and torch.backends.mkl.is_available() else "tiled",
    ]


def test_an_unknown_route():
    with pytest.raises(ValueError, match="but got fast"), aten_overlay.forced("fast"):
        pass
    assert not aten_overlay.is_enabled()
