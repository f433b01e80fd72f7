"""The installed package turns on under a program that knows nothing of it."""

import json
import os
import signal
import subprocess
import sys

import pytest

from aten_overlay.dropin.process import CATCHABLE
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
LISTENER = """
import os, signal, sys

arrivals, wakeup = os.pipe()
os.set_blocking(wakeup, False)
signal.set_wakeup_fd(wakeup)
for number in sys.argv[1:]:
    signal.signal(int(number), lambda *_: None)
print("ready", flush=True)
while True:
    print(*os.read(arrivals, 1), flush=True)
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


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("toolchain.Path = lambda _: Path('no/torch')", "needs torch's C++ headers"),
        ("tracing.turn = lambda *_: 1 / 0", "ZeroDivisionError"),
        ("os.environ['ATEN_OVERLAY_REPORT'] = '\\udcff'", "report_to"),
    ],
    ids=["before loading", "while turning on", "after turning on"],
)
def test_any_failure_gives_one_warning_and_stock(run, fault, cause):
    program = f"""
import os, pytest
from pathlib import Path
from aten_overlay import autoload, is_enabled, route_counts
from aten_overlay.dropin import toolchain, tracing
{fault}
os.environ["ATEN_OVERLAY"] = "1"
import torch
torch.linalg.inv(torch.eye(3).repeat(999, 1, 1))
assert not is_enabled() and not any(route_counts().values())
os.environ["ATEN_OVERLAY"] = "strict"
pytest.raises(Exception, autoload.on_import)
"""
    done = run("-c", program)
    assert done.returncode == 0 and done.stderr.count("aten-overlay:") == 1, done.stderr
    assert done.stderr.startswith("aten-overlay: running on stock") and cause in done.stderr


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
    assert (report["format"], report["processes"], report["complete"]) == (1, 2, True)
    columns = ("op", "dtype", "shapes", "batch", "route", "calls")
    assert sorted(tuple(row[name] for name in columns) for row in report["rows"]) == [
        ("LinalgSolveExBackward0", "float32", "4x4", 500, "lanes", 3),
        ("det", "float32", "4x4", 500, "lanes", 3),
        ("eigvals", "float64", "70x70", 1, "stock", 1),
        ("solve", "float32", "4x4, 4x4", 500, "lanes", 3),
    ]
    assert all(row["seconds"] > 0 for row in report["rows"])
    ours = sum(row["seconds"] for row in report["rows"] if row["route"] != "stock")
    assert f"the program ran for {report['seconds'] * 1e3:,.0f} ms" in done.stderr
    assert f"routes took {ours * 1e3:,.1f} ms, or {ours / report['seconds']:.1%}" in done.stderr
    last = done.stderr.splitlines()[-1]
    assert last.startswith("eigvals") and last.endswith("lanes take sides up to 64")


def test_the_report_lists_other_ops_only_where_they_gain(run, tmp_path):
    program = """
import torch
A = torch.ones(5000, 3, 3)
A + A, A + A.mT, A.sum(-2), A[:, None] @ A.view(5000, 3, 3, 1)
"""
    assert run(*launcher("--json", "r.json"), "-c", program).returncode == 0
    rows = json.loads((tmp_path / "r.json").read_text())["rows"]
    assert sorted((row["op"], row["calls"]) for row in rows) == [
        ("add", 1),
        ("matmul", 1),
        ("sum", 1),
    ]
    assert all(row["route"] != "stock" for row in rows)


def test_a_report_without_room_lacks_calls_and_says_so(run, tmp_path):
    """The limit on a file's size stands in for a full disk. It cuts the third total short."""
    program = """
import resource, torch
resource.setrlimit(resource.RLIMIT_FSIZE, (1100, 1100))
for n in range(1, 30):
    torch.linalg.det(torch.eye(n))
print("done")
"""
    done = run(*launcher("--json", "r.json"), "-c", program)
    assert (done.returncode, done.stdout) == (0, "done\n") and "lacks calls" in done.stderr
    report = json.loads((tmp_path / "r.json").read_text())
    assert not report["complete"] and {row["shapes"] for row in report["rows"]} == {"1x1", "2x2"}


def test_without_a_temporary_folder_the_program_still_runs(run, tmp_path):
    write(tmp_path / "sitecustomize.py", "import tempfile\ntempfile.tempdir = 'no/folder'\n")
    done = run(*launcher("--report"), "-c", "raise SystemExit(7)")
    assert done.returncode == 7 and "running without a report" in done.stderr


@pytest.mark.parametrize("flags", [(), ("--report",)])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_death_by_signal_and_odd_arguments_pass_through(run, flags, number):
    program = "import os, signal, sys; print(sys.argv[1], flush=True)\n"
    program += f"signal.signal(2, signal.SIG_DFL); os.kill(os.getpid(), {int(number)})"
    done = run(*launcher(*flags), "-c", program, "$HOME; --report")
    assert (done.returncode, done.stdout) == (-number, "$HOME; --report\n")


@pytest.fixture
def listener(site, tmp_path):
    """Starts a program that prints each signal that it gets, with a report and on a terminal."""
    terminal, its_side = os.openpty()
    started = []

    def start(*numbers, **options):
        on_terminal = {"preexec_fn": lambda: os.login_tty(os.dup(0)) or os.dup2(pipe, 1)}
        lines, pipe = os.pipe()
        process = subprocess.Popen(
            [
                sys.executable,
                *launcher("--report"),
                "-c",
                LISTENER,
                *(str(int(n)) for n in numbers),
            ],
            env=os.environ | {"PYTHONPATH": str(site), "TMPDIR": str(tmp_path)},
            stdin=its_side,
            stdout=pipe,
            **options or on_terminal,
        )
        os.close(pipe)
        process.stdout = os.fdopen(lines)
        started.append(process)
        signal.alarm(120)  # A signal that is lost would leave the test waiting for ever.
        assert process.stdout.readline() == "ready\n"
        return process

    handler = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the program did not answer"))
    yield start, terminal
    signal.alarm(0)
    signal.signal(signal.SIGALRM, handler)
    for process in started:
        with process:
            process.kill()
    os.close(terminal)
    os.close(its_side)


def test_every_signal_reaches_the_program_once(listener):
    start, terminal = listener
    numbers = sorted(CATCHABLE - {signal.SIGCHLD})
    process = start(*numbers)

    def arrives_once(number):
        assert process.stdout.readline() == f"{int(number)}\n"
        # The launcher relays in order, so a second copy would come before this.
        process.send_signal(last := max(numbers))
        assert process.stdout.readline() == f"{int(last)}\n"

    for number in numbers[:-1]:
        process.send_signal(number)
        arrives_once(number)
        os.killpg(process.pid, number)
        arrives_once(number)
    for key, number in ((b"\x03", signal.SIGINT), (b"\x1c", signal.SIGQUIT)):
        os.write(terminal, key)
        arrives_once(number)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_the_launcher_pauses_and_resumes_with_the_program(listener, send):
    process = listener[0](signal.SIGUSR1, process_group=0)
    send(process.pid, signal.SIGTSTP)
    assert os.WSTOPSIG(os.waitpid(process.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
    send(process.pid, signal.SIGCONT)
    send(process.pid, signal.SIGUSR1)
    assert process.stdout.readline() == f"{int(signal.SIGUSR1)}\n"


def test_killing_the_launcher_ends_the_program(listener, tmp_path):
    process = listener[0](process_group=0)
    assert list(tmp_path.glob("aten-overlay-*"))
    process.kill()
    assert process.stdout.read() == "" and not list(tmp_path.glob("aten-overlay-*"))


def test_the_program_inherits_what_is_ignored_and_blocked(run):
    outer = "import os, signal, sys; signal.signal(1, signal.SIG_IGN)\n"
    outer += "signal.pthread_sigmask(signal.SIG_SETMASK, [15]); os.execv(sys.argv[1], sys.argv[1:])"
    inner = "from signal import *; print(getsignal(1) == SIG_IGN, *map(int, pthread_sigmask(SIG_BLOCK, [])))"
    done = run("-c", outer, sys.executable, *launcher("--report"), "-c", inner)
    assert done.stdout == "True 15\n"


def test_refusals(run):
    assert "cannot run nothing" in run("-m", "aten_overlay", "run", "--", "nothing").stderr
    assert "cannot run nothing" in run(*launcher("--report")[:-1], "nothing").stderr
    assert "cannot write no/r.json" in run(*launcher("--json", "no/r.json")).stderr
    assert "AUTOLOAD" in run(*launcher(), TORCH_DEVICE_BACKEND_AUTOLOAD="0").stderr
