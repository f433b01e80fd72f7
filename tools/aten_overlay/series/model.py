"""Reads patches/series, the patches that it lists, and overlay/. See docs/formats.md."""

import codecs
import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..commands import plain_git
from ..errors import OverlayError, check_format
from .paths import check_relative, without_links
from .trailers import listed_names, trailer_lines

FORMAT = 1
MAX_PATCHES = 1000
MAX_FILE_BYTES = 4 * 2**20

END_OF_MESSAGE = re.compile(rb"^(---$|diff --git |--- \S)", re.M)
UNSUPPORTED = re.compile(
    rb"^(rename from|copy from|old mode|(new|deleted) file mode 1[26]0000|index \S+ 1[26]0000)",
    re.M,
)


@dataclass(frozen=True)
class Patch:
    name: str
    text: bytes
    touches: tuple[str, ...]
    overlay_files: tuple[str, ...]
    requires: tuple[str, ...]
    # Its path under patches/.
    file: str
    # The names of former patches that this one holds a part of.
    provides: tuple[str, ...] = ()
    is_fix: bool = False
    # The release of PyTorch that has made the patch needless, and any remark after it.
    needless_since: str = ""
    opinfos: tuple[str, ...] = ()
    # How many lines its hunks add and remove.
    hunk_lines: int = 0

    def answers_to(self, name: str) -> bool:
        return name_key(name) in map(name_key, (self.name, *self.provides))


@dataclass(frozen=True)
class Series:
    patches: tuple[Patch, ...]
    overlay: dict[str, bytes]

    @property
    def names(self) -> list[str]:
        return [patch.name for patch in self.patches]

    @property
    def touches(self) -> set[str]:
        return {name for patch in self.patches for name in patch.touches}

    @property
    def digest(self) -> str:
        """Names the contents in a wheel's version."""
        contents = [patch.text for patch in self.patches], sorted(self.overlay.items())
        digest = hashlib.sha256(repr(contents).encode()).hexdigest()[:10]
        # In a version, a part of digits alone is a number, and loses its leading zeros.
        return f"a{digest[1:]}" if digest.isdecimal() else digest

    def only(self, names: Sequence[str]) -> "Series":
        """The patches that have or provide these names, with everything that they need."""
        for name in names:
            if not any(patch.answers_to(name) for patch in self.patches):
                raise OverlayError(
                    f"the series has no patch '{name}'. It has: {', '.join(self.names)}"
                )
        return self.with_needs(p.name for p in self.patches if any(map(p.answers_to, names)))

    def needs(self, patch: Patch) -> list[Patch]:
        """The patches above this one that have or provide a name in its Requires."""
        above = self.patches[: self.patches.index(patch)]
        return [other for other in above if any(map(other.answers_to, patch.requires))]

    def with_needs(self, names: Iterable[str]) -> "Series":
        """The patches of exactly these names, those they need, and the overlay files of both."""
        wanted = set(names)
        for patch in reversed(self.patches):
            if patch.name in wanted:
                wanted.update(need.name for need in self.needs(patch))
        patches = tuple(patch for patch in self.patches if patch.name in wanted)
        files = {name: self.overlay[name] for patch in patches for name in patch.overlay_files}
        return Series(patches, files)

    def is_source_of(self, names: Iterable[str], digest: str) -> bool:
        """Whether applying this series, whole or in part, gives these patches and this digest."""
        return digest in (self.digest, self.with_needs(names).digest)


def name_key(name: str) -> str:
    return name.removeprefix("patches/").casefold().removesuffix(".patch")


def series_entry(line: str) -> str:
    """What a line of the series file lists, if anything."""
    return re.split(r"(?:^|\s)#", line)[0].strip()


def is_litter(name: str) -> bool:
    """Whether a file of this name under overlay/ is passed over."""
    parts = name.split("/")
    return name.endswith("~") or any(part[0] == "." or part == "__pycache__" for part in parts)


def _read(path: Path) -> bytes:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise OverlayError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MiB a file")
    return path.read_bytes()


def _listed_patches(folder: Path) -> list[str]:
    path = folder / "series"
    try:
        text = _read(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise OverlayError(f"{path} is not UTF-8 ({error}). Save it as UTF-8.") from error
    if version := re.search(r"^\s*#\s*format:\s*(\d+)\s*$", text, re.I | re.M):
        check_format(path, version[1], FORMAT)
    lines = map(series_entry, text.splitlines())
    entries = [check_relative(line, path) for line in lines if line]
    if not entries:
        raise OverlayError(f"{path} lists no patch. To take the series out, use --revert.")
    if len(entries) > MAX_PATCHES:
        raise OverlayError(f"{path} lists {len(entries)} patches, over the limit of {MAX_PATCHES}")

    files = [file.relative_to(folder).as_posix() for file in folder.rglob("*") if not file.is_dir()]
    by_key: dict[str, list[str]] = {}
    for file in files:
        by_key.setdefault(name_key(file), []).append(file)
    listed: dict[str, str] = {}
    for entry in entries:
        matches = by_key.get(name_key(entry), [])
        if name_key(entry) in listed:
            raise OverlayError(f"{path} lists '{entry}' twice")
        if entry not in matches and len(matches) != 1:
            why = f"could mean {' or '.join(sorted(matches))}" if matches else f"is not in {folder}"
            raise OverlayError(f"{path} lists '{entry}', which {why}")
        listed[name_key(entry)] = entry if entry in matches else matches[0]
    return list(listed.values())


def _read_patch(folder: Path, entry: str) -> Patch:
    path = without_links(folder, entry)
    text = _read(path).removeprefix(codecs.BOM_UTF8)
    # Git writes no CR on a hunk's own first line, so one there came from an editor or a checkout.
    if re.search(rb"^@@ [^\n]*\r$", text, re.M) or text.count(b"\n") == text.count(b"\r\n"):
        text = text.replace(b"\r\n", b"\n")
    if not text.endswith(b"\n"):
        text += b"\n"
    message = END_OF_MESSAGE.split(text, maxsplit=1)[0]

    def values(key: str) -> list[str]:
        return trailer_lines(key).findall(message.decode(errors="replace"))

    for version in values("Overlay-Format"):
        check_format(path, version, FORMAT)

    diff = text[len(message) :]
    if UNSUPPORTED.search(diff):
        raise OverlayError(
            f"{path} renames or copies a file, changes a mode, or holds a symbolic link or a "
            "submodule. A patch may only edit, add and delete plain files."
        )
    rows: list[list[str]] = []
    if diff.strip(b"-\n") or not values("Overlay-File"):
        listing = plain_git(folder, "apply", "--numstat", "-z", stdin=text)
        if listing.returncode:
            said = listing.stderr.decode(errors="replace").strip()
            raise OverlayError(f"{path} is not a patch that git can read: {said}")
        rows = [row.split("\t", 2) for row in os.fsdecode(listing.stdout).split("\0")[:-1]]
    # Lint judges the values of the optional trailers. An old patch may have such a line as prose.
    return Patch(
        entry.removesuffix(".patch"),
        text,
        tuple(dict.fromkeys(check_relative(row[2], path) for row in rows)),
        tuple(check_relative(name, path) for name in values("Overlay-File")),
        listed_names(values("Requires")),
        entry,
        provides=listed_names(values("Provides")),
        is_fix="fix" in map(str.lower, values("Kind")),
        needless_since=next(iter(values("Needless-Since")), ""),
        opinfos=tuple(" ".join(values("OpInfos")).lower().replace(",", " ").split()),
        # Git gives dashes in place of the counts of a binary file.
        hunk_lines=sum(int(lines) for row in rows for lines in row[:2] if lines != "-"),
    )


def _read_overlay(folder: Path) -> dict[str, bytes]:
    overlay = {}
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        if not is_litter(name) and without_links(folder, name).is_file():
            overlay[check_relative(name, folder)] = _read(path)
    return overlay


def read_patches(project: Path) -> tuple[Patch, ...]:
    folder = project / "patches"
    return tuple(_read_patch(folder, entry) for entry in _listed_patches(folder))


def load_series(project: Path) -> Series:
    patches = read_patches(project)
    overlay = _read_overlay(project / "overlay")
    earlier: set[str] = set()
    names = {name_key(patch.name) for patch in patches}
    for patch in patches:
        if missing := [name for name in patch.requires if name_key(name) not in earlier]:
            raise OverlayError(
                f"patch {patch.name} requires {missing[0]}, which the series does not list above it"
            )
        if missing := [name for name in patch.overlay_files if name not in overlay]:
            raise OverlayError(f"patch {patch.name} names overlay/{missing[0]}, which is missing")
        if both := [name for name in patch.touches if name in overlay]:
            raise OverlayError(f"patch {patch.name} changes {both[0]}, which is in overlay/ too")
        # A name that a patch still has cannot be required above that patch, whoever provides it.
        earlier |= {name_key(patch.name)} | (set(map(name_key, patch.provides)) - names)
    return Series(patches, overlay)
