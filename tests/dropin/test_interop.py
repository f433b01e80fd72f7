"""What works on stock torch works through the drop-in."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import func, linalg
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import aten_overlay
from batched_linalg_utils import taking


def matrices(*batch, dtype=torch.float64):
    torch.manual_seed(0)
    return torch.randn(*batch, 4, 4, dtype=dtype) + 4 * torch.eye(4).flip(0)


def family(A):
    LU, pivots = linalg.lu_factor(A)
    results = [linalg.solve(A, A.mT), linalg.lu_solve(LU, pivots, A.mT), linalg.inv(A)]
    results += [linalg.lu(A).U, linalg.det(A), linalg.slogdet(A).logabsdet]
    return sum(result.sin().sum().real for result in results)


def assert_as_stock(work):
    expected = work()
    with aten_overlay.enabled(), taking("lanes", "lu_factor", "lu_solve", "solve", "inv", "det"):
        assert_close(work(), expected)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("recorded_on", [False, True])
def test_a_graph_differentiates_after_a_switch(dtype, transposed, recorded_on):
    A = (matrices(40, dtype=dtype) / 4).requires_grad_()

    def loss():
        return family(A.mT if transposed else A)

    expected = torch.autograd.grad(loss(), A)
    with aten_overlay.forced("lanes"):
        with aten_overlay.enabled(recorded_on):
            recorded = loss()
        with aten_overlay.enabled(not recorded_on):
            assert_close(torch.autograd.grad(recorded, A), expected)


@pytest.mark.parametrize(
    "transform",
    [
        func.grad,
        func.vmap,
        func.jacfwd,
        func.functionalize,
        lambda f: func.vmap(func.grad(f)),
        lambda f: func.jacrev(func.jacrev(f)),
        torch.inference_mode(),
        torch.autocast("cpu"),
    ],
)
def test_transforms(transform):
    assert_as_stock(lambda: transform(family)(matrices(3)))


def test_forward_mode_without_requires_grad():
    def tangent():
        with torch.autograd.forward_ad.dual_level(), torch.no_grad():
            dual = torch.autograd.forward_ad.make_dual(matrices(3), matrices(3).cos())
            return torch.autograd.forward_ad.unpack_dual(family(dual)).tangent

    assert_as_stock(tangent)


def test_compile(monkeypatch):
    monkeypatch.setenv("ATEN_OVERLAY_FUSION", "0")

    def step(A):
        return linalg.solve(A, A.mT) + linalg.inv(A) * linalg.det(A)[:, None, None]

    A = matrices(40).requires_grad_()
    expected = torch.autograd.grad(step(A).sum(), A)
    ops = ("solve", "inv", "det", "solve_backward", "inv_backward", "det_backward")
    with aten_overlay.enabled(), taking("lanes", *ops):
        compiled = torch.compile(step, fullgraph=True)
        assert_close(torch.autograd.grad(compiled(A).sum(), A), expected)


def test_meta_fake_and_traced_tensors():
    A = matrices(40)
    with aten_overlay.forced("lanes"):
        assert family(A.to("meta")).is_meta
        with FakeTensorMode() as mode:
            assert linalg.det(mode.from_tensor(A)).shape == (40,)
        for tracing_mode in ("real", "symbolic"):
            graph = make_fx(lambda A: linalg.det(A), tracing_mode=tracing_mode)(A)
            assert_close(graph(2 * A), 16 * linalg.det(A))


def test_out_is_resized_checked_and_warned_about_as_on_stock():
    A = matrices(40)

    def outcomes():
        for out in (
            A.new_empty(0),
            A.new_empty(3),
            torch.empty_like(A),
            A.float(),
            A[:1].expand_as(A),
        ):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                try:
                    assert linalg.solve(A, A, out=out) is out
                    assert_close(out, torch.eye(4).double().expand_as(A))
                    yield out.stride(), [str(w.message)[:80] for w in caught]
                except RuntimeError as error:
                    yield str(error)

    expected = list(outcomes())
    with aten_overlay.enabled(), taking("lanes", "solve"):
        assert list(outcomes()) == expected


def test_python_threads():
    inputs = [matrices(300) + shift / 100 for shift in range(24)]

    def work():
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(lambda A: family(A / 4), inputs))

    assert_as_stock(work)


@pytest.mark.filterwarnings("ignore:.*(fork|worker)")
def test_forked_data_loader_workers():
    A = matrices(4, 3000)

    def invert(batch):
        before = aten_overlay.route_counts()["inv.lanes"]
        return linalg.inv(batch[0]), aten_overlay.route_counts()["inv.lanes"] - before

    with aten_overlay.enabled():
        expected = linalg.inv(A)  # The parent has started its threads by now.
        loader = torch.utils.data.DataLoader(
            A, collate_fn=invert, num_workers=2, multiprocessing_context="fork", timeout=120
        )
        inverses, calls = zip(*loader, strict=True)
    assert torch.equal(torch.stack(inverses), expected) and calls == (1, 1, 1, 1)
