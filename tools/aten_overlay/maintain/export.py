"""export: writes the commits of one of our branches back to the project."""

import tempfile
from pathlib import Path

from ..errors import OverlayError
from ..locking import locked
from ..pin import repinned
from ..series.actions import count
from ..series.model import Patch, load_series, name_key, read_patches
from ..series.paths import read
from ..series.rehearse import Content, rehearse
from . import project
from .ledger import SERIES, STACK, Branch, Ledger
from .message import GHSTACK, Mail, trailers
from .project import PIN_FILE, SERIES_FILE, digest, remember
from .render import render, reworded
from .repo import Repo
from .sources import Source, branch_commits, series_sources, stack_sources
from .upstream import is_reworded


def _rehearse(repo: Repo, base: str, folder: Path, files: dict[str, Content]) -> None:
    """Refuses unless a project of these files loads and applies."""
    with tempfile.TemporaryDirectory(prefix="aten-overlay-") as temporary:
        for name, content in files.items():
            Path(temporary, name).parent.mkdir(parents=True, exist_ok=True)
            Path(temporary, name).write_bytes(content or b"")
        try:
            series = load_series(Path(temporary))
            touched = repo.files(base, series.touches)
            rehearse(series, {name: file.content for name, file in touched.items()})
        except OverlayError as error:
            why = str(error).replace(temporary, str(folder)).splitlines()[0].rstrip(".:")
            raise OverlayError(
                f"the exported series would be broken: {why}.\n"
                "Mend the commits with git rebase -i, and export again."
            ) from error


def _wanted(
    repo: Repo, branch: Branch, folder: Path, sources: list[Source], listed: list[Patch | Source]
) -> dict[str, Content]:
    """The project's files as they should be, in an order in which a kill leaves them readable.

    `listed` is the new series. Only `sources` are written anew.
    """
    files: dict[str, Content] = {}
    owners: dict[str, str] = {}
    for source in sources:
        files |= render(repo, source, owners)
    rendered = {source.file for source in sources}
    for patch in listed:
        kept = (
            patch.overlay_files if isinstance(patch, Patch) and patch.file not in rendered else ()
        )
        for name in (*(f"overlay/{name}" for name in kept), f"patches/{patch.file}"):
            files.setdefault(name, read(folder, name))
    order = [patch.file for patch in listed]
    files[SERIES_FILE] = project.reordered((folder / SERIES_FILE).read_bytes(), order)
    _rehearse(repo, branch.base, folder, files)

    files |= {name: None for name in branch.seen if name not in files and name != PIN_FILE}
    if tag := branch.new_tag:
        files[PIN_FILE] = repinned(
            folder, tag, branch.base, lambda name: repo.files(branch.base, [name])[name].content
        )
    return files


def _save_submissions(ledger: Ledger, folder: Path, sources: list[Source]) -> dict[str, bytes]:
    """Puts ghstack's trailers in the patches as these are now, whatever has changed in them."""
    files = {
        f"patches/{source.file}": reworded(source.old, source.commit)
        for source in sources
        if source.old and Mail.read(source.old).message != source.commit.message
    }
    present = {name: [digest(read(folder, name))] for name in files}
    project.require_replaceable(folder, files, present, ledger.exported)
    for branch in ledger.branches.values():
        seen = [name for name in files if present[name][0] in branch.seen.get(name, [])]
        remember(branch.seen, {name: files[name] for name in seen})
    if series := ledger.branches.get(SERIES):
        series.submitted |= {s.name: trailers(s.commit.message, *GHSTACK) for s in sources}
    remember(ledger.exported, files)
    ledger.save()
    project.write(folder, files)
    return files


def _export(ledger: Ledger, branch: Branch, folder: Path, force: bool) -> dict[str, str]:
    """Says what became of each file."""
    repo, commits = ledger.repo, branch_commits(ledger.repo, branch)
    trees = repo.trees(commits)
    done: dict[str, str] = {}

    def patches() -> dict[str, Patch]:
        # Not load_series: a killed export leaves patches that do not yet fit together.
        return {name_key(patch.name): patch for patch in read_patches(folder)}

    if repo.branch() != SERIES:
        if for_ghstack := repo.branch() == STACK:
            submitted = _save_submissions(ledger, folder, stack_sources(commits, branch, patches()))
            done = dict.fromkeys(submitted, "changed")
        sources = stack_sources(commits, branch, old := patches(), for_ghstack)
        for source, commit in zip(sources, commits, strict=True):
            if source.old and is_reworded(source.old, commit.message):
                print(f"Patch {source.name} keeps its own wording, not that of {commit}.")
        sources = [s for s, tree in zip(sources, trees, strict=True) if tree not in branch.trees]
        wanted = _wanted(repo, branch, folder, sources, [*old.values()]) if sources else {}
    else:
        sources = series_sources(commits, branch, patches())
        wanted = _wanted(repo, branch, folder, sources, [*sources])
        branch.subjects |= {source.name: source.commit.subject for source in sources}

    present = {name: read(folder, name) for name in wanted}
    changes = {name: content for name, content in wanted.items() if content != present[name]}
    project.require_replaceable(folder, changes, branch.seen, ledger.exported, force)
    # Noted first, so that the run after a kill takes what was written for its own.
    remember(branch.seen, changes)
    remember(ledger.exported, changes)
    ledger.save()
    project.write(folder, changes)
    branch.saved, branch.trees, branch.new_tag = commits[-1].id, trees, ""
    ledger.save()
    return done | {
        name: "deleted" if content is None else "added" if present[name] is None else "changed"
        for name, content in changes.items()
    }


def export(ledger: Ledger, folder: Path, force: bool = False) -> None:
    repo = ledger.repo
    project.require_writable(folder)
    ledger.require_no_rebase()
    repo.require_idle()
    if not (branch := ledger.current()):
        raise OverlayError(
            f"{repo.folder} is not on a branch of ours. Run apply --commit, or git switch {SERIES}"
        )
    with locked(folder):
        done = _export(ledger, branch, folder, force)
    for name, what in sorted(done.items()):
        print(f"{what:9}{name}")
    print(f"The branch {repo.branch()} is exported: {count(len(done), 'file')} changed.")
    if edited := repo.uncommitted():
        print(f"Uncommitted changes, as in {edited[0]}, were left out.")
