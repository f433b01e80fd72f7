"""The package works outside the checkout, with the series and the overlay inside it."""

import subprocess
import sys

from aten_overlay.series.model import load_series
from scenario import REPOSITORY


def test_installed_from_a_source_archive(tmp_path):
    def run(*command):
        return subprocess.run(
            command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    # Builds the archive, and the wheel from that.
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", ".", REPOSITORY)
    site = tmp_path / "site packages"
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--target",
        site,
        *tmp_path.glob("*.whl"),
    )
    metadata = next(site.glob("*.dist-info/METADATA")).read_text()
    assert "Requires-Dist: torch" not in metadata and (site / "bin/aten-overlay").exists()
    assert load_series(site / "aten_overlay/data") == load_series(REPOSITORY)

    program = f"""
import sys; sys.path.insert(0, {str(site)!r})
import aten_overlay, torch
aten_overlay.enable()
print(aten_overlay.__file__, aten_overlay.explain(torch.linalg.inv, torch.randn(999, 3, 3)).route)
"""
    assert run(sys.executable, "-I", "-c", program) == f"{site}/aten_overlay/__init__.py lanes\n"
