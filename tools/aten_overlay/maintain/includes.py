"""Finds the overlay files that a patch's code names but that its Requires do not bring."""

import os
import re
from collections.abc import Iterator

from ..series.model import Series

# The folders that ATen's includes and the tests' imports start from.
SEARCH_PATH = ("aten/src/", "", "test/")
USE = re.compile(rb'^[ \t]*(?:#\s*include\s*[<"](.+?)[>"]|(?:from|import) (\w+))', re.M)


def _used_files(code: bytes) -> Iterator[str]:
    for header, module in USE.findall(code):
        name = os.fsdecode(header or module + b".py")
        yield from (folder + name for folder in SEARCH_PATH)


def include_problems(series: Series, part: Series) -> Iterator[str]:
    """`part` is one patch of the series on top of those that it requires."""
    patch = part.patches[-1]
    added = b"\n".join(line[1:] for line in patch.text.split(b"\n") if line.startswith(b"+"))
    code = b"\n".join([added, *(series.overlay[name] for name in patch.overlay_files)])
    missing = set(_used_files(code)) - set(part.overlay)
    for owner in series.patches:
        if used := sorted(missing.intersection(owner.overlay_files)):
            yield f"patch {patch.name} uses {used[0]}, but does not require {owner.name}."
