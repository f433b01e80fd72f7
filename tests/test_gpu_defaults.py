"""docs/gpu-defaults.md accounts for every hunk that could change a GPU's default behaviour."""

import re

from aten_overlay.series.model import load_series
from scenario import REPOSITORY

PATCHES = load_series(REPOSITORY).patches
RUNS_IN_TORCH = re.compile(r"(?!.*CMakeLists)(aten/|torch/(?!testing/)|tools/autograd/)")
# A hook asks the router, which leaves every GPU's tensors alone unless the switch is on.
HOOK = re.compile(
    r"""^\+\#include .*\n
      | ^\+\s* if \s \((?: auto \s \w+ \s = \s )? (?:\w+::)*batched::try_[^{]*\{\n
        \+\s* return\b[^;]*;\n \+\s*\}\n""",
    re.M | re.X,
)


def only_calls_hooks(patch):
    diffs = patch.text.decode().split("\ndiff --git a/")[1:]
    hunks = "".join(d[d.index("\n@@") :] + "\n" for d in diffs if RUNS_IN_TORCH.match(d))
    return not re.search(r"^[-+].*\S", HOOK.sub("", hunks), re.M)


def test_each_patch_that_does_more_than_call_a_hook_is_listed():
    page = (REPOSITORY / "docs/gpu-defaults.md").read_text()
    listed = re.findall(r"`([\w-]+)`", "".join(re.findall(r"^\| (`.*?) \|", page, re.M)))
    assert sorted(listed) == sorted(p.name for p in PATCHES if not only_calls_hooks(p))


def test_no_kernel_of_a_gpu_is_deleted():
    for patch in PATCHES:
        assert not re.search(rb"^deleted file|^-\s+MPS: ", patch.text, re.M), patch.name
