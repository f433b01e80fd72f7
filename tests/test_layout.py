"""Each folder of the overlay includes only the folders that it is meant to build on."""

import re

import pytest

from aten_overlay.dropin.toolchain import NATIVE

# Every folder may also include itself, and all but the first the files at the top.
MAY_INCLUDE = {
    "algorithms": set(),
    "top": set(),
    "kernels": {"top", "algorithms"},
    "routing": {"top", "kernels"},
    "folding": {"top", "routing"},
    "lapack": {"top", "algorithms", "kernels", "routing"},
    "autograd": {"top", "kernels", "routing", "folding"},
    "cpu": {"top", "algorithms", "kernels"},
    "cuda": {"top", "algorithms", "kernels", "routing"},
}
SHARED = set(MAY_INCLUDE) - {"cpu", "cuda"}
FAMILIES = ("lu", "cholesky", "ldl", "triangular", "qr", "exponential", "products", "elementwise")
MAY_INCLUDE |= dict.fromkeys(FAMILIES, SHARED)
# These two start from the QR of a long matrix.
MAY_INCLUDE |= dict.fromkeys(("lstsq", "spectral"), SHARED | {"qr"})
MAY_INCLUDE["functions"] = SHARED | {"spectral"}
SOURCES = [path for path in NATIVE.rglob("*.*") if "linalg_batched" in path.parts[-3:]]


def folder_of(name):
    return next((part for part in name.split("/")[:-1] if part != "linalg_batched"), "top")


def sources_in(folder):
    return [path for path in SOURCES if folder_of(path.relative_to(NATIVE).as_posix()) == folder]


@pytest.mark.parametrize("folder", MAY_INCLUDE)
def test_includes(folder):
    assert sources_in(folder)
    for path in sources_in(folder):
        included = re.findall(r"#include <ATen/native/(.*linalg_batched/.*)>", path.read_text())
        assert set(map(folder_of, included)) <= MAY_INCLUDE[folder] | {folder}, path


def test_each_source_is_in_a_known_folder():
    assert sum(len(sources_in(folder)) for folder in MAY_INCLUDE) == len(SOURCES)
    assert len([path for path in NATIVE.iterdir() if path.is_file()]) <= 4


def test_the_algorithms_know_no_tensor():
    for path in sources_in("algorithms"):
        assert not re.search(r"#include <ATen/(?!native/linalg_batched)", path.read_text()), path


def test_each_cited_note_is_written_once():
    texts = [re.sub(r"\n *// ", " ", path.read_text()) for path in SOURCES]
    cited = {title for text in texts for title in re.findall(r"Note \[(.+?)\]", text)}
    titles = re.compile(r"^//\n// Note \[(.+)\]$|^\n// Note \[(.+)\]$", re.MULTILINE)
    written = [a or b for path in SOURCES for a, b in titles.findall(path.read_text())]
    assert sorted(written) == sorted(cited)
