"""The wording of a pull request, and what a patch takes back from it."""

from pathlib import PurePosixPath

from ..series.model import Patch
from .message import GHSTACK, OURS, Mail, append, replace, split_trailers, trailers, values, without

TAG = "[linalg]"
VERIFIED = {
    "ran": "the tests ran",
    "emulated": "the tests ran in emulation only",
    "compiled": "compiled, not run",
    "unbuilt": "not built",
}


def pull_request(patch: Patch, message: str) -> str:
    """A tagged title, the reason and a test plan. The trailers that only we read are left out."""
    text, credits = split_trailers(without(message, *OURS, *GHSTACK))
    plan = [
        f"- `python {name}`"
        for name in (*patch.overlay_files, *patch.touches)
        if name.startswith("test/") and PurePosixPath(name).match("test_*.py")
    ]
    for claim in " ".join(values(message, "Verified")).split():
        backend, _, level = claim.partition("=")
        plan.append(f"- {backend.upper()}: {VERIFIED.get(level.lower(), level)}")
    if plan:
        text += "\nTest Plan:\n" + "".join(f"{line}\n" for line in plan)
    title = "" if text.startswith("[") else f"{TAG} "
    return append(title + text, [*credits, *trailers(message, *GHSTACK)])


def is_reworded(patch: Patch, message: str) -> bool:
    """Whether a commit on the stack says other than its patch. ghstack itself drops each @."""
    texts = pull_request(patch, Mail.read(patch).message), message
    return len({without(text, *GHSTACK).replace("@", "") for text in texts}) > 1


def with_submission(message: str, lines: list[str]) -> str:
    """A patch's message with these trailers of ghstack's, and forwarded to their pull request."""
    if lines == trailers(message, *GHSTACK):
        return message
    old, message = values(message, "Pull-Request"), append(without(message, *GHSTACK), lines)
    if values(message, "Forwarded") in (["no"], old):
        return replace(message, "Forwarded", values(message, "Pull-Request") or ["no"])
    return message
