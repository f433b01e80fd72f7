"""docs/inherited.md names tests that exist, and each test that was written for it."""

import re

from scenario import REPOSITORY

OWN = "test_linalg_inherited.py"
PAGE = (REPOSITORY / "docs/inherited.md").read_text()
# `test_x`, `file.py` or `file.py::test_x`
MENTION = re.compile(r"`(?:([\w/]+\.py)(?:::)?)?(test_\w+)?`")
NAMED = {(file or OWN, test) for file, test in MENTION.findall(PAGE)}


def defined_in(path):
    return set(re.findall(r"^ *def (test_\w+)\(", path.read_text(), re.MULTILINE))


def test_each_named_test_exists(patched_source):
    missing = []
    for file, test in sorted(NAMED):
        path = (REPOSITORY if "/" in file else patched_source.tree / "test") / file
        if not path.exists() or (test and test not in defined_in(path)):
            missing.append((file, test))
    assert not missing


def test_each_inherited_test_has_a_row():
    named = {test for file, test in NAMED if file == OWN}
    assert named == defined_in(REPOSITORY / "overlay/test" / OWN)
