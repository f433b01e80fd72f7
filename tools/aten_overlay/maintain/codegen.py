"""Runs PyTorch's code generators over patched copies of their inputs."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ..series.rehearse import Content

FUNCTIONS, TAGS = "aten/src/ATen/native/native_functions.yaml", "aten/src/ATen/native/tags.yaml"
TRACEBACK = re.compile(r"^Traceback .*\n( .*\n)*", re.M)


@dataclass(frozen=True)
class Generator:
    module: str
    arguments: tuple[str, ...]
    # Files and folders.
    inputs: tuple[str, ...]

    def reads(self, name: str) -> bool:
        return any(Path(name).is_relative_to(path) for path in self.inputs)

    def failure(self, tree: Path, files: Mapping[str, Content]) -> str | None:
        """What it says if it fails on the tree's inputs, with these files in place of theirs."""
        with tempfile.TemporaryDirectory(prefix="aten-overlay-") as temporary:
            stage = Path(temporary)
            for name in self.inputs:
                (stage / name).parent.mkdir(parents=True, exist_ok=True)
                if (tree / name).is_dir():
                    shutil.copytree(tree / name, stage / name)
                elif (tree / name).exists():
                    shutil.copy(tree / name, stage / name)
            for name, content in files.items():
                (stage / name).unlink(missing_ok=True)
                if content is not None:
                    (stage / name).parent.mkdir(parents=True, exist_ok=True)
                    (stage / name).write_bytes(content)
            (stage / "out").mkdir()
            # Ahead of the torchgen that an installed torch brings.
            path = os.pathsep.join(filter(None, [temporary, os.environ.get("PYTHONPATH")]))
            env = os.environ | {"PYTHONPATH": path}
            command = [sys.executable, "-m", self.module, *self.arguments]
            done = subprocess.run(
                command, cwd=stage, env=env, capture_output=True, errors="replace"
            )
        if not done.returncode:
            return None
        return "\n".join(TRACEBACK.sub("", done.stderr).strip().splitlines()[:20])


GENERATORS = (
    # A dry run checks every schema and works out the kernels' registrations, but fills no template.
    Generator(
        "torchgen.gen",
        ("--dry-run", "--mps", "--generate", "sources", "--install-dir", "out"),
        (
            "torchgen",
            FUNCTIONS,
            TAGS,
            "aten/src/ATen/templates",
            "torch/csrc/inductor/aoti_torch/generated",
        ),
    ),
    Generator(
        "tools.autograd.gen_autograd",
        (FUNCTIONS, TAGS, "out", "tools/autograd"),
        ("torchgen", FUNCTIONS, TAGS, "tools/__init__.py", "tools/autograd"),
    ),
)
