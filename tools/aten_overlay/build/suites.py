"""Runs upstream's tests and ours on the installed wheel, and judges the counts."""

import json
import os
import re
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from ..commands import run
from ..errors import OverlayError
from ..series.model import Series
from ..series.state import State, Store
from .places import Host, work_folder
from .scope import FUNCTION_OPINFOS, lane_kernels, opinfos

KNOWN_FAILURES = Path(__file__).with_name("known_failures.txt")

# The last takes as long as the others together, whose failures should not wait for it.
OPINFO_SUITES = (
    "test_ops_fwd_gradients.py",
    "test_ops_gradients.py",
    "test_ops.py",
    "test_meta.py",
    "functorch/test_vmap.py",
    "functorch/test_ops.py",
)


@dataclass
class Job:
    file: str
    route: str = "auto"
    ops: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.file + (f" [{self.route} forced]" if self.route != "auto" else "")


@dataclass
class Report:
    job: Job
    # By test: passed, failed, skipped or xfailed.
    outcomes: dict[str, str]
    # By op and route, as "solve.lanes". Empty if the wheel has no routes.
    routes: dict[str, int]
    minutes: float
    crashed: bool


def known_failures() -> set[str]:
    lines = (line.partition("#")[0].strip() for line in KNOWN_FAILURES.read_text().splitlines())
    return {line for line in lines if line}


def _jobs(state: State, ops: list[str], routes: tuple[str, ...]) -> list[Job]:
    added = (name for name, record in state.files.items() if record.original is None)
    jobs = [Job(name.removeprefix("test/")) for name in added if name.startswith("test/test_")]
    jobs += [Job(file, route, ops) for file in OPINFO_SUITES for route in routes]
    return jobs + [Job("test_linalg.py", route) for route in routes]


def _log(place: Host, job: Job) -> Path:
    return work_folder(place.tree) / "test" / f"{job.file.replace('/', '-')}.{job.route}.log"


def _run(place: Host, job: Job, threads: int) -> Report:
    log, start = _log(place, job), time.monotonic()
    result = log.with_suffix(".json")
    result.unlink(missing_ok=True)
    # From test/, so that the installed torch is imported and not the tree's folder of that name.
    command = ["python3", "-B", "-m", "pytest", job.file, "-p", "no:cacheprovider"]
    command += ["-p", "aten_overlay.build.pytest_plugin", f"--overlay-report={result}"]
    command += [f"--overlay-route={job.route}", f"--overlay-ops={','.join(job.ops)}"]
    with log.open("w") as output:
        status = subprocess.run(
            place.with_wheel(command),
            cwd=place.tree / "test",
            env={**os.environ, "OMP_NUM_THREADS": str(threads)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
        ).returncode
    found = json.loads(result.read_text()) if result.exists() else {"outcomes": {}, "routes": {}}
    crashed = status not in (0, 1) or not result.exists()
    return Report(job, found["outcomes"], found["routes"], (time.monotonic() - start) / 60, crashed)


def problems(reports: list[Report], known: set[str], kernels: list[str]) -> list[str]:
    """`kernels` have to run when lanes are forced."""
    found = []
    forced: Counter[str] = Counter()
    for report in reports:
        name = report.job.name
        failed = [test for test, outcome in report.outcomes.items() if outcome == "failed"]
        found += [f"{name}: {test} failed" for test in failed if test not in known]
        if report.crashed or "passed" not in report.outcomes.values():
            found.append(f"{name}: pytest did not finish, or passed no test")
        if report.job.route == "lanes":
            lanes = {key: calls for key, calls in report.routes.items() if key.endswith(".lanes")}
            forced.update(lanes)
            if not any(lanes.values()):
                found.append(f"{name}: no lane kernel ran")
    keys = [f"{kernel}.lanes" for kernel in kernels]
    return found + [f"the kernel {key} never ran" for key in keys if not forced[key]]


def _counts(outcomes: list[tuple[str, str]]) -> str:
    known = known_failures()
    counts = Counter("known" if o == "failed" and test in known else o for test, o in outcomes)
    return "".join(
        f"{counts[kind]:9}" for kind in ("passed", "failed", "known", "skipped", "xfailed")
    )


def check_one_openmp(place: Host) -> None:
    """Two runtimes would each start a thread for every core."""
    if sys.platform != "linux":
        return
    program = "import torch; print(open('/proc/self/maps').read())"
    maps = run(*place.with_wheel(["python3", "-c", program]), cwd=place.tree / "test")
    if len(runtimes := openmp_runtimes(maps)) > 1:
        raise OverlayError(f"the wheel loads several OpenMP runtimes: {', '.join(runtimes)}")


def openmp_runtimes(maps: str) -> list[str]:
    """Those in a process's map of memory. A file that has two names counts once."""
    found = re.findall(r" (\d+) +(/.*/lib(?:gomp|iomp5|omp)\b[^/\n]*)$", maps, re.M)
    return sorted(dict(found).values())


def run_suites(place: Host, parallel: int | None, series: Series) -> None:
    """`series` supplies the trailers of the applied patches."""
    check_one_openmp(place)
    state = Store(place.tree).load()
    kernels = lane_kernels(place)
    ops = [*opinfos(series, state), FUNCTION_OPINFOS]
    jobs = _jobs(state, ops, ("auto", "lanes") if kernels else ("auto",))
    logs = _log(place, jobs[0]).parent
    logs.mkdir(exist_ok=True)
    print(f"Testing the installed wheel in {len(jobs)} runs. The logs are in {logs}")
    columns = ("passed", "failed", "known", "skipped", "xfailed", "in lanes", "minutes")
    print(" " * 42 + "".join(f"{column:>9}" for column in columns), flush=True)

    def run_and_print(job: Job) -> Report:
        # Upstream's suites fill the cores by running side by side; ours also test threads.
        upstream = job.file in (*OPINFO_SUITES, "test_linalg.py")
        report = _run(place, job, threads=1 if upstream else 2)
        lanes = sum(calls for key, calls in report.routes.items() if key.endswith(".lanes"))
        counts = _counts(list(report.outcomes.items()))
        print(f"{job.name:42}{counts}{lanes:9}{report.minutes:9.1f}", flush=True)
        return report

    with ThreadPoolExecutor(parallel or os.cpu_count()) as pool:
        reports = list(pool.map(run_and_print, jobs))
    print(f"{'total':42}{_counts([x for r in reports for x in r.outcomes.items()])}")
    if found := problems(reports, known_failures(), kernels):
        raise OverlayError("\n  ".join([f"the wheel did not pass. See {logs}", *found]))
    print("The wheel passed.")
