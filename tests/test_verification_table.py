"""docs/verification.md says of each patch what the patch says of itself."""

import re

from patched import SERIES
from scenario import REPOSITORY

DEVICES = ("cpu", "cuda", "rocm", "mps")


def test_the_table_is_the_trailers():
    page = (REPOSITORY / "docs/verification.md").read_text()
    rows = re.findall(r"^\|[^|]+\| `([\w-]+)` \|((?: \S+ \|){4})$", page, re.M)
    expected = []
    for patch in SERIES.patches:
        claims = re.search(r"^Verified: (.*)", patch.text.decode(), re.M)[1].split()
        levels = dict(claim.split("=") for claim in claims)
        expected.append((patch.name, [levels.get(device, "\N{EN DASH}") for device in DEVICES]))
    assert [(name, cells.replace("|", "").split()) for name, cells in rows] == expected
