"""lint: whether each patch could go upstream as a pull request of its own."""

import os
import textwrap
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..errors import OverlayError
from ..series.actions import count
from ..series.model import Patch, Series
from ..series.paths import read
from ..series.rehearse import Content, rehearse
from ..series.state import Store
from .codegen import GENERATORS, Generator
from .commit import ownership_problems
from .includes import include_problems
from .ledger import Ledger
from .rules import patch_problems

# A generator, and the inputs of its that differ from the pin's.
Run = tuple[Generator, frozenset[tuple[str, Content]]]


def _originals(tree: Path, series: Series) -> dict[str, Content]:
    """The files of the series as upstream has them, even if it is applied or committed."""
    names = {*series.overlay, *series.touches}
    if (tree / ".git").exists() and (branch := (ledger := Ledger(tree)).current()):
        names.update(ledger.repo.rows("diff-index", "--name-only", "-z", branch.base, "--"))
        return {name: file.content for name, file in ledger.repo.files(branch.base, names).items()}
    applied = Store(tree).load().files
    return {name: read(tree, name) for name in names} | {n: r.original for n, r in applied.items()}


def _generator_problems(
    tree: Path, originals: Mapping[str, Content], runs: Mapping[Run, str], jobs: int | None
) -> Iterator[str]:
    def failure(run: Run) -> str | None:
        generator, changed = run
        files = {name: content for name, content in originals.items() if generator.reads(name)}
        return generator.failure(tree, files | dict(changed))

    with ThreadPoolExecutor(jobs or os.cpu_count()) as pool:
        for (run, what), said in zip(runs.items(), pool.map(failure, runs), strict=True):
            if said is not None:
                yield f"{what} fails {run[0].module}:\n{textwrap.indent(said, '    ')}"


def lint(tree: Path, project: Path, series: Series, jobs: int | None) -> None:
    originals = _originals(tree, series)
    problems = patch_problems(series)
    listed = {project / "patches" / patch.file for patch in series.patches}
    problems += [
        f"{path.relative_to(project)} is not in patches/series. List it or delete it."
        for path in sorted(set((project / "patches").rglob("*.patch")) - listed)
    ]
    problems += ownership_problems(series)
    problems += [
        f"overlay/{name} shadows a file of upstream's. Change that file in a patch."
        for name in series.overlay
        if originals[name] is not None
    ]

    # Each patch on top of what it requires, and then the whole.
    parts = {f"patch {name}": series.with_needs([name]) for name in series.names}
    problems += [why for part in parts.values() for why in include_problems(series, part)]
    runs: dict[Run, str] = {}
    broken: list[Patch] = []
    for what, part in (parts | {"the whole series": series}).items():
        if part is not series and any(patch in broken for patch in part.patches):
            continue
        try:
            outcome = rehearse(part, originals)
        except OverlayError as error:
            why = str(error).rpartition("\nNothing was changed")[0]
            if part is not series:
                broken.append(part.patches[-1])
                why += "\n    on top of only what it requires. Add a Requires, or update it."
            if part is not series or not broken:
                problems.append(why)
            continue
        if part is not series and part.names[-1] in outcome.already_there:
            problems.append(f"{what} is in the tree already. Drop it, or lint against the pin.")
        for generator in GENERATORS:
            inputs = ((name, c) for name, c in outcome.files.items() if generator.reads(name))
            if changed := frozenset((name, c) for name, c in inputs if c != originals[name]):
                runs.setdefault((generator, changed), what)
    problems += _generator_problems(tree, originals, runs, jobs)

    if problems:
        raise OverlayError(
            f"lint found {count(len(problems), 'problem')}:\n  " + "\n  ".join(problems)
        )
    print(
        f"{count(len(series.patches), 'patch')} and {count(len(series.overlay), 'overlay file')} "
        f"pass, with {count(len(runs), 'run')} of the code generators."
    )
