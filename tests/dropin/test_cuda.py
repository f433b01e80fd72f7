"""When the drop-in loads its CUDA kernels, and what a program gets if it cannot."""

import os
import subprocess
import sys

import pytest
import torch

import aten_overlay
from aten_overlay.bench.rivals import comparisons
from aten_overlay.dropin import cuda
from batched_linalg_utils import as_tuple, taking
from scenario import REPOSITORY

needs_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

PROGRAM = """
import aten_overlay, os, torch
aten_overlay.enable()
# A child can start CUDA only if its parent has not.
if os.fork() == 0:
    A = (2 * torch.eye(3, device="cuda")).repeat(100, 1, 1)
    print((A @ torch.linalg.inv(A)).sum().item(), aten_overlay.route_counts()["inv.lanes"], flush=True)
    os._exit(0)
os.wait()
"""


@needs_a_gpu
@pytest.mark.parametrize(
    ("variables", "calls", "warning"),
    [({}, 1, ""), ({"ATEN_OVERLAY_CUDA": "0"}, 0, ""), ({"CUDA_HOME": "/no/toolkit"}, 0, "nvcc")],
    ids=["default", "switched off", "no nvcc"],
)
def test_a_program_that_forks(variables, calls, warning):
    env = {**os.environ, **variables, "PYTHONPATH": str(REPOSITORY / "tools")}
    done = subprocess.run([sys.executable, "-c", PROGRAM], env=env, capture_output=True, text=True)
    assert done.stdout == f"300.0 {calls}\n", done.stderr
    assert warning in done.stderr and ("aten-overlay" in done.stderr) == bool(warning)


@pytest.fixture
def waiting(monkeypatch):
    """The calls that wait for CUDA to start, in a torch that claims CUDA 13."""
    calls = []
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "_lazy_call", calls.append)
    monkeypatch.delenv("ATEN_OVERLAY_CUDA", raising=False)
    return calls


def test_nothing_is_loaded_before_cuda_starts_or_while_the_overlay_is_off(waiting, monkeypatch):
    loaded = []
    monkeypatch.setattr(cuda, "cuda_library_beside", lambda first: f"beside {first}")
    monkeypatch.setattr(torch.ops, "load_library", loaded.append)
    kernels = cuda.CudaKernels("first")
    for on in (True, False, True, False):
        kernels.turn(on)
    waiting.pop()()
    assert not waiting and not loaded
    kernels.turn(True)
    waiting.pop()()
    kernels.turn(True)
    assert not waiting and loaded == ["beside first"]


def test_another_release_of_nvcc_is_named_once(waiting, monkeypatch, tmp_path, capsys):
    nvcc = tmp_path / "bin/nvcc"
    nvcc.parent.mkdir()
    nvcc.write_text("#!/bin/sh\necho 'Cuda compilation tools, release 12.4'\n")
    nvcc.chmod(0o755)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    kernels = cuda.CudaKernels(tmp_path)
    kernels.turn(True)
    waiting.pop()()
    kernels.turn(True)
    assert not waiting
    assert capsys.readouterr().err.count("stock's kernels: ours need the nvcc of CUDA 13") == 1


@needs_a_gpu
def test_a_compiled_step_on_cuda_agrees_with_the_cpu():
    def loss(X, b):
        A = X @ X.mT + torch.eye(4, device=X.device)
        L, V = torch.linalg.eigh(A)
        x = torch.linalg.solve(A, b)
        return (x.mT @ V).square().mul(L[:, None]).sum() + torch.linalg.det(X).sum()

    torch.manual_seed(0)
    X, b = torch.randn(300, 4, 4).double().requires_grad_(), torch.randn(300, 4, 1).double()
    expected = torch.autograd.grad(loss(X, b), X)
    with aten_overlay.enabled(), taking("lanes", "eigh", "solve", "det", "bmm"):
        found = torch.autograd.grad(torch.compile(loss, fullgraph=True)(X.cuda(), b.cuda()), X)
    torch.testing.assert_close(found, expected)


@needs_a_gpu
@pytest.mark.parametrize("route", ["lanes", "auto", "stock"])
@pytest.mark.parametrize("name", sorted(set(comparisons()) - {"schur"}))
def test_the_derivatives_of_a_function_on_cuda_agree_with_the_cpu(name, route):
    comparison = comparisons()[name]

    def loss(*arguments):
        return sum(x.square().cos().sum() for x in as_tuple(comparison.ours(*arguments)))

    def derivatives(*arguments):
        by_all = torch.func.grad(loss, tuple(range(len(arguments))))
        return torch.func.vmap(by_all)(*arguments), torch.func.jvp(loss, arguments, arguments)

    torch.manual_seed(0)
    arguments = [x.double() for x in comparison.arguments(20, 3)]
    with aten_overlay.enabled(), aten_overlay.forced(route):
        found = derivatives(*(x.cuda() for x in arguments))
    assert found[0][0].is_cuda
    torch.testing.assert_close(found, derivatives(*arguments), check_device=False)
