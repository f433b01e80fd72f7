import os
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
import torch
from expecttest import assert_expected_inline
from torch import linalg

import aten_overlay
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


def test_disable_restores_the_dispatcher():
    def tables():
        ops = ("linalg_inv_ex", "linalg_det", "_linalg_check_errors", "tril.out")
        return [torch._C._dispatch_dump_table(f"aten::{op}") for op in ops]

    before = tables()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        aten_overlay.enable()
        aten_overlay.enable()
    assert takes_our_route() and all(a != b for a, b in zip(tables(), before, strict=True))
    aten_overlay.disable()
    aten_overlay.disable()
    assert not takes_our_route() and tables() == before


@pytest.mark.parametrize("outer", [False, True])
@pytest.mark.parametrize("inner", [False, True])
def test_a_block_restores_what_was_there_on_an_exception(outer, inner):
    with aten_overlay.enabled(outer):
        with pytest.raises(KeyError), aten_overlay.enabled(inner):
            assert takes_our_route() == inner
            raise KeyError
        assert takes_our_route() == aten_overlay.is_enabled() == outer


def test_explain():
    large = torch.eye(100).repeat(2, 1, 1)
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
det: stock (a batch of 2, 100x100: lanes take sides up to 64)
lu_factor: lapack (a batch of 2, 100x100: lanes take sides up to 64)

blocked
lu_factor: blocked (a batch of 2, 100x100: lanes take sides up to 64)

stock
inv: stock (a batch of 0, 3x3: there is nothing to compute)
solve: stock (a batch of 0, 3x3: there is nothing to compute)
lu_factor: stock (a batch of 0, 3x3: there is nothing to compute)
lu_solve: stock (a batch of 0, 3x3: there is nothing to compute)

stock
inv: stock (the overlay has no route for this op on this device)

""",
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
        "lanes",
        "stock" if on_intel and torch.backends.mkl.is_available() else "lanes",
    ]


def test_an_unknown_route():
    with pytest.raises(ValueError, match="but got fast"), aten_overlay.forced("fast"):
        pass
    assert not aten_overlay.is_enabled()
