"""Works out, away from the tree, what the series makes of its files."""

import re
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ..commands import plain_git
from ..errors import OverlayError
from .model import Patch, Series

# A file's bytes, or None where there is no file.
Content = bytes | None


@dataclass(frozen=True)
class Outcome:
    files: dict[str, Content]
    # Patches whose changes the tree had without us, as after a cherry-pick.
    already_there: list[str]


def _is_crlf(content: Content) -> bool:
    return content is not None and 0 < content.count(b"\r\n") == content.count(b"\n")


def _conflict(patch: Patch, said: str) -> OverlayError:
    places = re.findall(r"^error: patch failed: (.*)$", said, re.M)
    detail = f" at {', '.join(places)}" if places else f":\n{said.strip()}"
    return OverlayError(
        f"patch {patch.name} does not apply{detail}\nNothing was changed. Undo the tree's own "
        "edit there (git diff shows it), update the patch, or leave it out with --only."
    )


def _has_all(stage: Path, patches: list[Patch]) -> bool:
    """As after apply --commit. No patch can tell alone, once a later one has changed its lines."""
    if (
        len(patches) < 2
        or not plain_git(stage, "apply", "--check", stdin=patches[0].text).returncode
    ):
        return False
    with tempfile.TemporaryDirectory(prefix="aten-overlay-") as temporary:
        copy = shutil.copytree(stage, Path(temporary, "copy"))
        undo = ("apply", "--reverse", "--whitespace=nowarn")
        return not any(plain_git(copy, *undo, stdin=p.text).returncode for p in reversed(patches))


def rehearse(series: Series, originals: Mapping[str, Content]) -> Outcome:
    """`originals` has every file that a patch touches."""
    touched = {name: originals[name] for name in series.touches}
    # A checkout with CRLF endings keeps them.
    crlf = {name for name, content in touched.items() if _is_crlf(content)}
    already_there = []
    with tempfile.TemporaryDirectory(prefix="aten-overlay-") as temporary:
        stage = Path(temporary)
        for name, content in touched.items():
            if content is not None:
                (stage / name).parent.mkdir(parents=True, exist_ok=True)
                (stage / name).write_bytes(
                    content.replace(b"\r\n", b"\n") if name in crlf else content
                )
        patches = [patch for patch in series.patches if patch.touches]
        if _has_all(stage, patches):
            return Outcome(touched | series.overlay, [patch.name for patch in patches])
        for patch in patches:
            applied = plain_git(stage, "apply", "--whitespace=nowarn", stdin=patch.text)
            if applied.returncode:
                if plain_git(stage, "apply", "--reverse", "--check", stdin=patch.text).returncode:
                    raise _conflict(patch, applied.stderr.decode(errors="replace"))
                already_there.append(patch.name)

        files: dict[str, Content] = dict.fromkeys(touched)
        for name in touched:
            if (stage / name).exists():
                result = (stage / name).read_bytes()
                files[name] = result.replace(b"\n", b"\r\n") if name in crlf else result
    return Outcome(files | series.overlay, already_there)


def merge(ours: Content, base: Content, theirs: Content) -> Content:
    """`ours` with the change from `base` to `theirs`, or None if the two changes collide."""
    if ours is None or base is None or theirs is None:
        return None
    with tempfile.TemporaryDirectory(prefix="aten-overlay-") as temporary:
        sides = {"ours": ours, "base": base, "theirs": theirs}
        for name, content in sides.items():
            Path(temporary, name).write_bytes(content)
        merged = plain_git(Path(temporary), "merge-file", "--stdout", *sides)
    return None if merged.returncode else merged.stdout
