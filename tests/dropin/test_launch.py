"""The installed package turns on under a program that knows nothing of it."""

import json
import os
import signal
import subprocess
import sys

import pytest

from scenario import write

# It prints whether the kernels are loaded, and if so how often inv has taken lanes.
PROGRAM = """
import os, sys, torch

def work(*_):
    torch.linalg.inv(torch.eye(3).repeat(999, 1, 1))
    controls = torch.ops.batched_linalg
    os.write(1, b"%r\\n" % (hasattr(controls, "route_counts") and controls.route_counts()["inv.lanes"]))

if __name__ == "__main__":
    work()
    if "spawn" in sys.argv:
        torch.multiprocessing.spawn(work)
"""
TRAINING = """
import sys, torch

def load(A):
    return torch.linalg.det(A[0])

A = torch.eye(4).repeat(3, 500, 1, 1)
for _ in torch.utils.data.DataLoader(A, collate_fn=load, num_workers=1, multiprocessing_context="fork"):
    torch.linalg.solve(A[0].clone().requires_grad_(), A[1]).sum().backward()
torch.linalg.eigvals(torch.eye(70, dtype=torch.float64))
print("done")
sys.exit(7)
"""


@pytest.fixture
def run(site, tmp_path):
    write(tmp_path / "program.py", PROGRAM)
    inherited = {name: value for name, value in os.environ.items() if name != "ATEN_OVERLAY"}

    def run(*arguments, **variables):
        env = inherited | {"PYTHONPATH": f"{tmp_path}:{site}"} | variables
        command = [sys.executable, *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=1800
        )

    return run


@pytest.fixture
def no_kernels(tmp_path):
    return {"CXX": "no-such-compiler", "ATEN_OVERLAY_CACHE": str(tmp_path / "empty")}


def launcher(*flags):
    return "-m", "aten_overlay", "run", *flags, "--", sys.executable


def test_without_the_variable_nothing_is_loaded(run):
    done = run("program.py")
    assert (done.stdout, done.stderr) == ("False\n", "")


def test_the_variable_reaches_spawned_workers(run):
    assert run("program.py", "spawn", ATEN_OVERLAY=" On").stdout == "1\n1\n"


def test_the_command_reaches_the_ranks_of_torchrun(run):
    torchrun = ("-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1")
    assert run(*launcher(), *torchrun, "program.py").stdout == "1\n1\n"


def test_a_program_may_also_enable_and_disable(run):
    program = "import aten_overlay as o; o.enable(); import program; program.work(); o.disable(); program.work()"
    assert run("-c", program, ATEN_OVERLAY="1").stdout == "1\n1\n"


def test_without_kernels_it_runs_on_stock_with_one_warning(run, no_kernels):
    done = run("-Werror", "program.py", "spawn", ATEN_OVERLAY="1", **no_kernels)
    assert (done.returncode, done.stdout) == (0, "False\nFalse\n")
    (warning,) = done.stderr.splitlines()
    assert "running on stock" in warning and "no-such-compiler" in warning


def test_strict_makes_that_an_error(run, no_kernels):
    done = run(*launcher("--strict"), "program.py", **no_kernels)
    assert (done.returncode, done.stdout) == (1, "") and "no-such-compiler" in done.stderr


def test_an_unknown_setting_is_named(run):
    assert "ATEN_OVERLAY is 'maybe'" in run("program.py", ATEN_OVERLAY="maybe").stderr


def test_sitecustomize(run, tmp_path):
    write(tmp_path / "sitecustomize.py", "import aten_overlay\naten_overlay.enable()\n")
    assert run("program.py").stdout == "1\n"


def test_sitecustomize_does_not_wait_for_its_own_compile(run, tmp_path):
    """The builder is a Python process too. The one source ends the compile at once."""
    write(tmp_path / "source.cpp", "#error the compiler ran\n")
    site = "import aten_overlay, aten_overlay.dropin.cache as cache\n"
    site += f"cache.sources = lambda: [{str(tmp_path / 'source.cpp')!r}]\n"
    site += "cache.compile_flags = lambda isa: []\naten_overlay.enable()\n"
    write(tmp_path / "sitecustomize.py", site)
    done = run("-c", "", ATEN_OVERLAY_CACHE=str(tmp_path / "cache"))
    assert "#error the compiler ran" in done.stderr


def test_the_report(run, tmp_path):
    done = run(*launcher("--report", "--json", "r.json"), "-c", TRAINING)
    assert (done.returncode, done.stdout) == (7, "done\n")
    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["format"], report["processes"]) == (1, 2)
    columns = ("op", "dtype", "shapes", "batch", "route", "calls")
    assert sorted(tuple(row[name] for name in columns) for row in report["rows"]) == [
        ("LinalgSolveExBackward0", "float32", "4x4", 500, "lanes", 3),
        ("det", "float32", "4x4", 500, "lanes", 3),
        ("eigvals", "float64", "70x70", 1, "stock", 1),
        ("solve", "float32", "4x4, 4x4", 500, "lanes", 3),
    ]
    assert all(row["seconds"] > 0 for row in report["rows"])
    last = done.stderr.splitlines()[-1]
    assert last.startswith("eigvals") and last.endswith("lanes take sides up to 64")


@pytest.mark.parametrize("flags", [(), ("--report",)])
def test_a_death_by_signal_and_odd_arguments_pass_through(run, flags):
    program = "import os, sys; print(sys.argv[1], flush=True); os.kill(os.getpid(), 15)"
    done = run(*launcher(*flags), "-c", program, "$HOME; --report")
    assert (done.returncode, done.stdout) == (-signal.SIGTERM, "$HOME; --report\n")


def test_refusals(run):
    assert "cannot run nothing" in run("-m", "aten_overlay", "run", "--", "nothing").stderr
    assert "cannot write no/r.json" in run(*launcher("--json", "no/r.json")).stderr
    assert "AUTOLOAD" in run(*launcher(), TORCH_DEVICE_BACKEND_AUTOLOAD="0").stderr
