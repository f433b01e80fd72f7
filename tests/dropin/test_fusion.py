"""What the drop-in shows of fused regions, and the graphs that it leaves without them."""

import json
import os
import subprocess
import sys

import pytest
import torch
from torch import linalg

import aten_overlay

PROGRAM = """
import torch
step = torch.compile(lambda A: torch.linalg.pinv(torch.linalg.inv(A @ A) @ A))
for _ in range(3):
    step(torch.randn(1000, 3, 3))
"""
ENDING = "is ended by pinv, since the compiler has no rule for it"


class Chain(torch.nn.Module):
    def forward(self, A):
        return linalg.pinv(linalg.inv(A @ A) @ A)


def test_explain_shows_a_region_and_the_switch_removes_it():
    A = torch.randn(1000, 3, 3)
    with aten_overlay.enabled():
        torch.compiler.reset()
        before = aten_overlay.route_counts().get("region.fused", 0)
        explanation = aten_overlay.explain(torch.compile(Chain()), A)
    assert (explanation.steps[0].op, explanation.route) == ("region", "fused")
    assert explanation.reason.endswith(f" ms: 2 bmm, inv_ex; it {ENDING}")
    torch.compiler.reset()
    with aten_overlay.enabled(False):
        torch.compile(Chain())(A)
    assert aten_overlay.route_counts()["region.fused"] == before + 1


def test_the_report_shows_a_region(site, tmp_path):
    launcher = [sys.executable, "-m", "aten_overlay", "run", "--report", "--json", "r.json", "--"]
    env = {**os.environ, "PYTHONPATH": str(site)}
    done = subprocess.run(
        [*launcher, sys.executable, "-c", PROGRAM],
        cwd=tmp_path,
        env=env,
        capture_output=True,
        text=True,
    )
    assert f"3 calls, fused, float32, batch 1,000: 2 bmm, inv_ex\n  It {ENDING}." in done.stderr
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["processes"] == 1
    assert [row["reason"] for row in report["rows"] if row["op"] == "region"] == [ENDING]


def test_a_bad_setting_is_named(monkeypatch):
    monkeypatch.setenv("ATEN_OVERLAY_FUSION", "off")
    torch.compiler.reset()
    with aten_overlay.enabled(), pytest.raises(Exception, match="ATEN_OVERLAY_FUSION has to be 0"):
        torch.compile(Chain())(torch.randn(1000, 3, 3))


@pytest.mark.slow
def test_an_aot_package_runs_without_us(tmp_path):
    class Products(torch.nn.Module):
        def forward(self, A):
            return (A @ A).sin() @ A

    A, path = torch.randn(1000, 3, 3), str(tmp_path / "model.pt2")
    with aten_overlay.enabled():
        exported = torch.export.export(Products(), (A,))
        torch._inductor.aoti_compile_and_package(exported, package_path=path)
    torch.save((A, Products()(A)), tmp_path / "data.pt")
    program = """
import torch, torch._inductor.codecache
A, expected = torch.load("data.pt")
torch.testing.assert_close(torch._inductor.aoti_load_package("model.pt2")(A), expected)
assert not hasattr(torch.ops.batched_linalg, "fused")
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
