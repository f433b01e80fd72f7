"""The drop-in's autograd nodes, beside the host's. overlay/test has what the wheel shares."""

import os
import subprocess
import sys

import pytest
import torch
from torch import linalg
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import aten_overlay
from batched_linalg_gradients import leaves
from batched_linalg_steps import STEPS, gradients, loss_of, saved_by, system
from scenario import REPOSITORY

pytestmark = pytest.mark.usefixtures("compiled_dropin")


@pytest.fixture
def inputs():
    torch.manual_seed(0)
    return system(torch.float64)


@pytest.mark.parametrize("op", STEPS)
def test_each_op_saves_what_stock_saves(op, inputs):
    expected = saved_by(STEPS[op], inputs)
    with aten_overlay.enabled():
        assert saved_by(STEPS[op], inputs) == expected


def with_forces(step):
    def energy_and_force(A, B):
        energy = loss_of(step(A, B))
        return energy + loss_of(torch.autograd.grad(energy, A, create_graph=True))

    return energy_and_force


SIGNED = {
    "eigenvectors": lambda A, B: linalg.eigh(A + A.mT).eigenvectors.sin(),
    "singular_vectors": lambda A, B: linalg.svd(A[:80].reshape(5, 16, 16)).U.sin(),
}


@pytest.mark.parametrize("made_on", [False, True])
@pytest.mark.parametrize("op", STEPS | SIGNED)
def test_a_checkpoint_is_recomputed_as_it_was_made(op, made_on, inputs):
    plain = (STEPS | SIGNED)[op]
    for step in (plain, with_forces(plain)):
        arguments = leaves(inputs, (True, True))
        with aten_overlay.enabled(made_on):
            expected = gradients(step, inputs)
            loss = loss_of(checkpoint(step, *arguments, use_reentrant=False))
        with aten_overlay.enabled(not made_on):
            assert_close(torch.autograd.grad(loss, arguments, allow_unused=True), expected)


def test_ldl_solve_keeps_its_gradient_once_the_switch_is_off():
    torch.manual_seed(0)
    A, B = torch.randn(2, 3, 1, 4, 4, dtype=torch.float64)
    A, B = A + A.mT, B.transpose(0, 1).requires_grad_()
    with aten_overlay.enabled():
        X = linalg.ldl_solve(*linalg.ldl_factor(A), B)
    with aten_overlay.enabled(False):
        assert_close(*(torch.autograd.grad(x.sum(), B) for x in (X, linalg.solve(A, B))))


def test_a_checkpoint_may_turn_the_switch_itself(inputs):
    def step(A, B):
        with aten_overlay.enabled():
            V = linalg.eigh(A + A.mT).eigenvectors
        return V.sin()

    found = gradients(lambda *x: checkpoint(step, *x, use_reentrant=False), inputs)
    assert_close(found, gradients(step, inputs))


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize("sides", [(20, 6, 2), (20, 6), (1, 6, 2)])
def test_the_residuals_of_lstsq_have_the_gradient_that_the_host_gives_them(dtype, sides):
    inputs = torch.randn(20, 6, 3, dtype=dtype), torch.randn(sides, dtype=dtype)

    def step(A, B):
        return linalg.lstsq(A, B, driver="gels")[:2]

    expected = gradients(step, inputs)
    with aten_overlay.enabled():
        assert_close(gradients(step, inputs), expected)


STEP = """
import sys, threading, torch, aten_overlay
from torch._dynamo.utils import counters

def step():
    A = (torch.randn(256, 4, 4) + 5 * torch.eye(4)).requires_grad_()
    torch.compile(lambda A: torch.linalg.inv_ex(A)[0])(A).backward(torch.ones(256, 4, 4))
    kernels = aten_overlay.route_counts().get("inv_backward.lanes", 0)
    print(kernels, counters["aot_autograd"]["autograd_cache_hit"])

def tagged():
    torch.compiler.config.cache_key_tag = "v1"
    step()

for word in sys.argv[1:]:
    torch.compiler.reset()
    counters.clear()
    aten_overlay.enable() if word == "on" else aten_overlay.disable()
    thread = threading.Thread(target=tagged)
    thread.start()
    thread.join()
"""


def compile_in_turn(cache, *states, prelude=""):
    """A line for each state, with the calls of our kernel so far, and the hits in the cache."""
    variables = {
        "TORCHINDUCTOR_CACHE_DIR": cache,
        "TORCHINDUCTOR_AUTOGRAD_CACHE": "1",
        "PYTHONPATH": REPOSITORY / "tools",
    }
    command = [sys.executable, "-c", prelude + STEP, *states]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.stdout, done.stderr
    return done.stdout.splitlines()


def test_stock_takes_no_graph_of_ours_from_the_cache(tmp_path):
    before_inductor = "import aten_overlay; aten_overlay.enable()"
    assert compile_in_turn(tmp_path, "on", prelude=before_inductor) == ["1 0"]
    assert compile_in_turn(tmp_path, "off", "on", "off") == ["0 0", "1 1", "1 1"]


def test_we_take_no_graph_of_stocks(tmp_path):
    assert compile_in_turn(tmp_path, "off", "on") == ["0 0", "1 0"]
