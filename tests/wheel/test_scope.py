"""Which OpInfos and kernels the wheel's tests cover, with a small stand-in for the wheel."""

import sys

import pytest

from aten_overlay.build import suites
from aten_overlay.build.places import Host
from aten_overlay.build.scope import lane_kernels, opinfos
from aten_overlay.errors import OverlayError
from aten_overlay.series.model import load_series
from aten_overlay.series.state import Store
from scenario import REPOSITORY, replace, write

TORCH = """
from types import SimpleNamespace as Names
ops = Names(batched_linalg=Names(route_counts=lambda: dict.fromkeys({keys!r}, 0)))
"""


@pytest.fixture
def wheel(s, monkeypatch):
    """Installs a torch with these route counters."""
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY / "tools"))
    place = Host(s.tree)
    (place.venv / "bin").mkdir(parents=True)
    (place.venv / "bin/python3").symlink_to(sys.executable)

    def install(*keys):
        write(s.tree / "test/torch.py", TORCH.format(keys=keys))
        return place

    return install


def name(s, patch, trailers):
    replace(s.project / f"patches/{patch}.patch", "Format: 1", f"Format: 1\n{trailers}")


def covered(s):
    return opinfos(load_series(s.project), Store(s.tree).load())


def test_opinfos_are_those_of_the_applied_patches(s):
    name(s, "first", "OpInfos: tril dot")
    name(s, "second", "OpInfos: bmm")
    name(s, "third", "OpInfos: dot\nOpInfos: vdot")
    s.ok("--only", "third")
    assert covered(s) == ["dot", "tril", "vdot"]


def test_without_opinfos_all_of_linalg_is_covered(s):
    s.ok("--only", "second")
    assert covered(s) == ["linalg_*"]


def test_lane_kernels_are_those_that_the_wheel_counts(s, wheel):
    assert lane_kernels(wheel("inv.lanes", "inv.stock", "tril.stock")) == ["inv"]
    assert lane_kernels(wheel()) == []
    write(s.tree / "test/torch.py", "raise ImportError('undefined symbol')")
    with pytest.raises(OverlayError, match="undefined symbol"):
        lane_kernels(Host(s.tree))


def test_a_run_forces_lanes_and_misses_a_kernel(s, wheel, monkeypatch):
    name(s, "first", "OpInfos: linalg_inv")
    s.ok()
    jobs = []

    def run(place, job, threads):
        jobs.append(job)
        return suites.Report(job, {"a": "passed"}, {"inv.lanes": 1}, 0, False)

    monkeypatch.setattr(suites, "_run", run)
    with pytest.raises(OverlayError, match=r"\n  the kernel det\.lanes never ran$"):
        suites.run_suites(wheel("inv.lanes", "det.lanes"), 1, load_series(s.project))
    assert suites.Job("test_ops.py", "lanes", ["linalg_inv", "aten_overlay_*"]) in jobs

    jobs.clear()
    suites.run_suites(wheel(), 1, load_series(s.project))
    assert {job.route for job in jobs} == {"auto"}
