"""Makes a patch file and overlay files of one commit."""

from dataclasses import replace

from ..errors import OverlayError
from ..series.model import END_OF_MESSAGE, FORMAT, Patch, Series, is_litter
from ..series.paths import check_relative
from ..series.rehearse import Content, rehearse
from . import message
from .message import Mail, values
from .repo import ABSENT, EXECUTABLE, PLAIN, Commit, File, Repo
from .sources import Source

FORMAT_PATCH = (
    *("format-patch", "-1", "--keep-subject", "--zero-commit", "--no-signature", "--no-stat"),
    *("--full-index", "--no-renames", "--always", "--stdout"),
)


def _format(commit: Commit, before: dict[str, File], after: dict[str, File]) -> bytes:
    if not values(commit.message, "Overlay-Format"):
        text = message.append(commit.message, [f"Overlay-Format: {FORMAT}"])
        commit = replace(commit, message=text)
    # In a repository of its own, which no setting or attribute of the user's reaches.
    with Repo.temporary() as repo:
        patch = repo.output(
            *FORMAT_PATCH, repo.write("", [(commit, before), (commit, after)])[1].id
        )
    if Mail.read(Patch("", patch, (), (), (), "")).message != commit.message:
        raise OverlayError(
            f"a patch cannot hold the message of {commit}. Reword it, without [PATCH] in the "
            "subject, or a line that starts with --- or diff --git."
        )
    return patch


def reworded(patch: Patch, commit: Commit) -> bytes:
    """The patch's own hunks under the commit's author and message."""
    hunks = patch.text.removeprefix(END_OF_MESSAGE.split(patch.text, maxsplit=1)[0])
    return _format(commit, {}, {}).rstrip() + b"\n" + (hunks and b"\n" + hunks)


def _makes(patch: Patch, before: dict[str, File], after: dict[str, File]) -> bool:
    """Whether the patch's hunks, as they are written, make exactly this change."""
    try:
        made = rehearse(Series((patch,), {}), {name: before[name].content for name in before})
    except OverlayError:
        return False
    return all(made.files.get(name, before[name].content) == after[name].content for name in after)


def render(repo: Repo, source: Source, owners: dict[str, str]) -> dict[str, Content]:
    """The commit's overlay files, which it adds to `owners`, and its patch if that has changed."""
    commit, old = source.commit, source.old
    changed, hunks_had = repo.changed(commit), old.touches if old else ()
    names = dict.fromkeys([*changed, *hunks_had])
    before, after = repo.files(commit.parents[0], names), repo.files(commit.id, names)
    added = []
    for name in changed:
        check_relative(name, commit)
        if name in owners:
            raise OverlayError(
                f"{commit} changes {name}, which belongs to patch {owners[name]}. An overlay "
                "file has one owner: move the change to that commit, with git commit --fixup."
            )
        modes = before[name].mode, after[name].mode
        edit = modes[0] in (PLAIN, EXECUTABLE) and modes[1] in (modes[0], ABSENT)
        if not edit and modes != (ABSENT, PLAIN):
            raise OverlayError(
                f"{commit} makes {name} executable, changes its mode, or has a symbolic link or "
                "a submodule there. A patch may only edit, add and delete plain files."
            )
        if not edit and name not in hunks_had and not is_litter(name):
            added.append(name)
    overlay: dict[str, Content] = {}
    for name in added:
        owners[name] = source.name
        overlay[f"overlay/{name}"] = after.pop(name).content
        del before[name]

    if sorted(values(commit.message, "Overlay-File")) != sorted(added):
        commit = replace(commit, message=message.replace(commit.message, "Overlay-File", added))
    same_hunks = old if old and _makes(old, before, after) else None
    if same_hunks and Mail.read(same_hunks).describes(commit):
        return overlay
    if not changed:
        raise OverlayError(f"{commit} changes nothing. Drop it with git rebase -i.")
    patch = reworded(same_hunks, commit) if same_hunks else _format(commit, before, after)
    return overlay | {f"patches/{source.file}": patch}
