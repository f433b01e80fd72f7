"""What makes the wheel's tests pass or fail."""

import json
import os
import subprocess
import sys

from aten_overlay.build.pytest_plugin import names_an_op
from aten_overlay.build.suites import (
    KNOWN_FAILURES,
    Job,
    Report,
    known_failures,
    openmp_runtimes,
    problems,
)
from scenario import REPOSITORY, write


def report(outcomes, route="auto", routes=None, crashed=False):
    return Report(Job("suite.py", route), outcomes, routes or {}, 0, crashed)


def test_only_unlisted_failures_count():
    reports = [report({"a": "passed", "b": "failed", "c": "failed"})]
    assert problems(reports, {"b"}, []) == ["suite.py: c failed"]
    assert problems(reports, {"b", "c"}, []) == []


def test_a_crash_or_an_empty_run_fails():
    for bad in (report({"a": "passed"}, crashed=True), report({"a": "skipped"})):
        assert problems([bad], set(), []) == ["suite.py: pytest did not finish, or passed no test"]


def test_a_kernel_that_never_ran_fails():
    forced = report({"a": "passed"}, "lanes", {"inv.lanes": 3, "det.lanes": 0, "det.stock": 9})
    assert problems([forced], set(), ["inv", "det"]) == ["the kernel det.lanes never ran"]
    assert problems([report({"a": "passed"}, "lanes")], set(), []) == [
        "suite.py [lanes forced]: no lane kernel ran"
    ]


def test_each_known_failure_has_a_reason():
    lines = [line for line in KNOWN_FAILURES.read_text().splitlines() if not line.startswith("#")]
    assert len(lines) == len(known_failures())
    assert all(len(line.partition("#")[2]) > 20 for line in lines)


def test_openmp_runtimes_are_told_apart_by_their_files():
    line = "7f00-7f01 r-xp 00000000 fe:00 {}      /usr/lib/{}\n".format
    maps = line(1, "libgomp.so.1.0.0") * 2 + line(2, "libomptarget.so")
    assert len(openmp_runtimes(maps + line(1, "libomp.so.5"))) == 1
    assert len(openmp_runtimes(maps + line(3, "libomp.so.5"))) == 2


def test_ops_are_matched_by_whole_name():
    ops = ["linalg_solve", "dot"]
    assert names_an_op("test_out_linalg_solve_cpu_float32", ops)
    assert names_an_op("test_errors_dot_cpu", ops)
    assert not names_an_op("test_out_linalg_solve_triangular_cpu_float32", ops)
    assert not names_an_op("test_out_tensordot_cpu_float32", ops)
    assert names_an_op("test_out_mH_cpu", ["mh"])
    assert names_an_op("test_out_linalg_solve_triangular_cpu_float32", ["linalg_*"])
    assert not names_an_op("test_errors_dot_cpu", ["linalg_*"])


def test_the_plugin_records_each_outcome(tmp_path):
    write(
        tmp_path / "test_x.py",
        """import unittest
class T(unittest.TestCase):
    def test_a_dot_cpu(self): pass
    def test_b_dot_cpu(self): self.fail()
    def test_c_dot_cpu(self): self.skipTest("")
    @unittest.expectedFailure
    def test_d_dot_cpu(self): self.fail()
    @unittest.expectedFailure
    def test_e_dot_cpu(self): pass
    def test_a_add_cpu(self): pass
""",
    )
    plugin = [
        "-p",
        "aten_overlay.build.pytest_plugin",
        "--overlay-ops=dot",
        "--overlay-report=r.json",
    ]
    env = os.environ | {"PYTHONPATH": str(REPOSITORY / "tools")}
    subprocess.run(
        [sys.executable, "-m", "pytest", *plugin], cwd=tmp_path, env=env, capture_output=True
    )
    outcomes = json.loads((tmp_path / "r.json").read_text())["outcomes"]
    assert outcomes == {
        f"test_x.py::T::test_{letter}_dot_cpu": outcome
        for letter, outcome in zip(
            "abcde", ["passed", "failed", "skipped", "xfailed", "failed"], strict=True
        )
    }
