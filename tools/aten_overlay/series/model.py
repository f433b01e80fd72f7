"""Reads patches/series, the patches that it lists, and overlay/. See docs/formats.md."""

import codecs
import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..commands import plain_git
from ..errors import OverlayError, check_format
from .paths import check_relative, without_links

FORMAT = 1
MAX_PATCHES = 1000
MAX_FILE_BYTES = 4 * 2**20

TRAILER = re.compile(r"^(overlay-format|overlay-file|requires):[ \t]*(.*?)[ \t]*$", re.I | re.M)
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


@dataclass(frozen=True)
class Series:
    patches: tuple[Patch, ...]
    overlay: dict[str, bytes]

    @property
    def names(self) -> list[str]:
        return [patch.name for patch in self.patches]

    @property
    def digest(self) -> str:
        """Names the contents in a wheel's version."""
        contents = [patch.text for patch in self.patches], sorted(self.overlay.items())
        digest = hashlib.sha256(repr(contents).encode()).hexdigest()[:10]
        # In a version, a part of digits alone is a number, and loses its leading zeros.
        return f"a{digest[1:]}" if digest.isdecimal() else digest

    def only(self, names: Sequence[str]) -> "Series":
        """These patches, those they need, and the overlay files of both."""
        known = {name_key(name) for name in self.names}
        if unknown := [name for name in names if name_key(name) not in known]:
            raise OverlayError(
                f"the series has no patch '{unknown[0]}'. It has: {', '.join(self.names)}"
            )
        wanted = set(map(name_key, names))
        for patch in reversed(self.patches):
            if name_key(patch.name) in wanted:
                wanted.update(map(name_key, patch.requires))
        patches = tuple(patch for patch in self.patches if name_key(patch.name) in wanted)
        files = {name: self.overlay[name] for patch in patches for name in patch.overlay_files}
        return Series(patches, files)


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
    trailers: dict[str, list[str]] = {"overlay-format": [], "overlay-file": [], "requires": []}
    for key, value in TRAILER.findall(message.decode(errors="replace")):
        trailers[key.lower()].append(value)
    for version in trailers["overlay-format"]:
        check_format(path, version, FORMAT)

    diff = text[len(message) :]
    if UNSUPPORTED.search(diff):
        raise OverlayError(
            f"{path} renames or copies a file, changes a mode, or holds a symbolic link or a "
            "submodule. A patch may only edit, add and delete plain files."
        )
    touches: list[str] = []
    if diff.strip(b"-\n") or not trailers["overlay-file"]:
        listing = plain_git(folder, "apply", "--numstat", "-z", stdin=text)
        if listing.returncode:
            said = listing.stderr.decode(errors="replace").strip()
            raise OverlayError(f"{path} is not a patch that git can read: {said}")
        rows = os.fsdecode(listing.stdout).split("\0")[:-1]
        touches = [check_relative(row.split("\t", 2)[2], path) for row in rows]
    return Patch(
        entry.removesuffix(".patch"),
        text,
        tuple(dict.fromkeys(touches)),
        tuple(check_relative(name, path) for name in trailers["overlay-file"]),
        tuple(name.strip() for value in trailers["requires"] for name in value.split(",") if name),
        entry,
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
    for patch in patches:
        if missing := [name for name in patch.requires if name_key(name) not in earlier]:
            raise OverlayError(
                f"patch {patch.name} requires {missing[0]}, which the series does not list above it"
            )
        if missing := [name for name in patch.overlay_files if name not in overlay]:
            raise OverlayError(f"patch {patch.name} names overlay/{missing[0]}, which is missing")
        if both := [name for name in patch.touches if name in overlay]:
            raise OverlayError(f"patch {patch.name} changes {both[0]}, which is in overlay/ too")
        earlier.add(name_key(patch.name))
    return Series(patches, overlay)
