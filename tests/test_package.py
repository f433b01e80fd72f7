"""The package works outside the checkout, with the series and the overlay inside it."""

import os
import re
import subprocess
import sys

from aten_overlay.series.model import load_series
from scenario import BETA, REPOSITORY, git, replace


def test_what_is_installed(site):
    assert next(site.glob("*.dist-info/licenses/LICENSE")).read_text().startswith("BSD")
    metadata = next(site.glob("*.dist-info/METADATA")).read_text()
    assert not re.search(r"Requires-Dist: torch(?![\w-])", metadata)
    assert (site / "bin/aten-overlay").exists()
    assert load_series(site / "aten_overlay/data") == load_series(REPOSITORY)


def test_it_exports_to_the_checkout_that_it_is_run_in(site, s):
    def run(folder, *arguments):
        command = [sys.executable, site / "bin/aten-overlay", *arguments, "--torch-src", s.tree]
        env = os.environ | {"PYTHONPATH": str(site)}
        return s.transcript(
            subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        )

    s.commit_tree()
    assert "has 3 commits" in run(s.project / "patches", "apply", "--commit")
    replace(s.tree / BETA, "line 20", "edited")
    git(s.tree, "commit", "-qam", "Fourth")
    assert "would write to the installed copy" in run(s.tree, "export")
    assert "added    patches/fourth.patch" in run(s.project, "export")


def test_the_dropin(site):
    program = f"""
import sys; sys.path.insert(0, {str(site)!r})
import aten_overlay, torch
aten_overlay.enable()
print(aten_overlay.__file__, aten_overlay.explain(torch.linalg.inv, torch.randn(999, 3, 3)).route)
"""
    said = subprocess.check_output(
        [sys.executable, "-I", "-c", program], cwd=site.parent, text=True
    )
    assert said == f"{site}/aten_overlay/__init__.py lanes\n"
