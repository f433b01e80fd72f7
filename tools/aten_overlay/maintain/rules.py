"""The rules of lint that need no source tree: a patch's message, its size, and its place."""

import re
from collections.abc import Iterator

from ..series.model import Patch, Series
from .message import GHSTACK, OURS, Mail, split_trailers, values, without
from .upstream import VERIFIED

# Upstream's CI refuses a pull request that changes more lines than this.
MAX_CHANGED_LINES = 2000
CLAIM = rf"[\w-]+=({'|'.join(VERIFIED)})"
# The trailers that every patch has once: a pattern for the value, and that pattern in words.
REQUIRED = {
    "Forwarded": (r"no|not-needed|https?://\S+", "no, not-needed or a URL"),
    "Verified": (rf"{CLAIM}(\s+{CLAIM})*", f"BACKEND={'|'.join(VERIFIED)} for each backend"),
}
# The trailers that a patch may leave out, described in the same way.
OPTIONAL = {
    "Provides": (r".+", "the name of a released patch"),
    "Kind": (r"fix", "fix"),
    "Needless-Since": (r"v?\d+(\.\d+)+\w*(\s.*)?", "a version such as 2.8, and then any remark"),
    "OpInfos": (r"\w+([\s,]+\w+)*,?", "names as in upstream's tests, such as linalg_solve"),
}


def _message_problems(patch: Patch) -> Iterator[str]:
    mail = Mail.read(patch)
    if not mail.subject:
        yield "has no Subject line."
    text, _ = split_trailers(without(mail.message, *OURS, *GHSTACK))
    if not text.partition("\n")[2].strip():
        yield "gives no reason. Say below the subject why it is needed."
    for key, (pattern, words) in REQUIRED.items():
        found = values(mail.message, key)
        if len(found) != 1 or not re.fullmatch(pattern, found[0], re.I):
            yield f"needs one trailer {key}, with {words}."
    for key, (pattern, words) in OPTIONAL.items():
        for value in values(mail.message, key):
            if not re.fullmatch(pattern, value, re.I):
                yield f"has the trailer '{key}: {value}'. Its value must be {words}."
    if len(values(mail.message, "Needless-Since")) > 1:
        yield "has more than one trailer Needless-Since. Keep the earliest release."


def _size_problems(series: Series, patch: Patch) -> Iterator[str]:
    in_files = sum(len(series.overlay[name].splitlines()) for name in set(patch.overlay_files))
    if (total := patch.hunk_lines + in_files) > MAX_CHANGED_LINES:
        yield (
            f"changes {total:,} lines, over the limit of {MAX_CHANGED_LINES:,}: "
            f"{patch.hunk_lines:,} in its hunks and {in_files:,} in its overlay files. Split it."
        )


def _fix_problems(series: Series, patch: Patch) -> Iterator[str]:
    above = series.patches[: series.patches.index(patch)]
    if other := next((other for other in above if not other.is_fix), None):
        yield f"is a fix, but stands below {other.name}, which is not. List the fixes first."
    if patch.requires:
        yield f"is a fix, but requires {patch.requires[0]}. A fix must apply alone."
    if not any(name.startswith("test/") for name in patch.overlay_files) and not any(
        name.startswith(("test/", "torch/testing/")) for name in patch.touches
    ):
        yield "is a fix without a test. Add one under test/, or a sample under torch/testing/."


def patch_problems(series: Series) -> list[str]:
    return [
        f"patch {patch.name} {why}"
        for patch in series.patches
        for why in (
            *_message_problems(patch),
            *_size_problems(series, patch),
            *(_fix_problems(series, patch) if patch.is_fix else ()),
        )
    ]
