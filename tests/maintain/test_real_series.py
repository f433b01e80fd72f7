"""The real series against the real source."""

import re
import shutil

from aten_overlay.cli import main
from aten_overlay.maintain.stack import LONGEST_STACK
from aten_overlay.series.model import load_series
from scenario import REPOSITORY, Scenario, pinned_source, snapshot, write


def test_lint():
    assert main(["lint", "--torch-src", str(pinned_source())]) == 0


def test_the_documented_stack_fits_upstream():
    page = (REPOSITORY / "docs/maintaining.md").read_text()
    (names,) = re.findall(r"^aten-overlay stack --torch-src \S+ (\w.*)$", page, re.M)
    assert len(load_series(REPOSITORY).only(names.split()).patches) <= LONGEST_STACK


def test_apply_then_export_changes_no_byte(tmp_path):
    s, source = Scenario(tmp_path), pinned_source()
    for name in ("patches", "overlay"):
        shutil.rmtree(s.project / name)
        shutil.copytree(REPOSITORY / name, s.project / name)
    shutil.copy(REPOSITORY / "pin.toml", s.project)
    for name in ("version.txt", *load_series(s.project).touches):
        if (source / name).exists():
            write(s.tree / name, (source / name).read_bytes())
    s.commit_tree()
    before = snapshot(s.project)
    assert "[exit" not in s.tool("apply", "--commit")
    assert s.tool("export") == "The branch aten-overlay is exported: 0 files changed.\n"
    assert snapshot(s.project) == before


def test_no_kernel_of_a_gpu_is_deleted():
    for patch in load_series(REPOSITORY).patches:
        assert not re.search(rb"^deleted file|^-\s+MPS: ", patch.text, re.M), patch.name
