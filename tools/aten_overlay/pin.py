"""pin.toml, and whether a tree holds the source that it names."""

import hashlib
import json
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .errors import OverlayError, check_format

FORMAT = 1
TABLE = re.compile(r"\ufeff?\s*\[\s*(\w+)\s*\]")
PAIR = re.compile(r"""(?P<start>\ufeff?\s*["']?(?P<key>[^#="']+?)["']?\s*=\s*)(".*?"|'.*?')""")


@dataclass(frozen=True)
class Pin:
    version: str
    url: str
    tag: str
    commit: str
    suite: str
    package: str
    archive: str
    sha256: str
    fingerprint: dict[str, str]

    @staticmethod
    def load(project: Path) -> "Pin":
        path = project / "pin.toml"
        try:
            table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            check_format(path, table["format"], FORMAT)
            fields = {key: table["git"][key] for key in ("url", "tag", "commit")}
            fields |= {k: table["debian"][k] for k in ("suite", "package", "archive", "sha256")}
            fields["version"] = table["version"]
            fingerprint = dict(table.get("fingerprint", {}))
            if not all(isinstance(x, str) for x in [*fields.values(), *fingerprint.values()]):
                raise ValueError("its values must be quoted strings")
        except KeyError as error:
            raise OverlayError(f"{path} lacks the key {error}") from error
        except (ValueError, TypeError) as error:
            raise OverlayError(f"cannot read {path}: {error}") from error
        for digest in ("commit", "sha256"):
            fields[digest] = fields[digest].lower()
        return Pin(**fields, fingerprint={k: v.lower() for k, v in fingerprint.items()})

    def mismatch(self, tree: Path) -> str | None:
        """Why the tree is not the pinned source, or None if it is."""
        if not (tree / "version.txt").is_file() or not (tree / "aten/src/ATen").is_dir():
            return "is not a PyTorch source tree: it lacks version.txt or aten/src/ATen"
        version = (tree / "version.txt").read_text(encoding="utf-8-sig", errors="replace").strip()
        if _release(version) != self.version:
            return f"is PyTorch {version[:40]}, and the series is for {self.version}"
        # A majority, so that a user's edit to one of these files does not matter.
        differing = [
            name
            for name, digest in self.fingerprint.items()
            if (tree / name).is_file() and _text_digest((tree / name).read_bytes()) != digest
        ]
        if 2 * len(differing) > len(self.fingerprint):
            return (
                f"calls itself {version}, but is another version than {self.tag}: "
                f"{differing[0]} and other files differ"
            )
        return None

    def check(self, tree: Path) -> None:
        if why := self.mismatch(tree):
            raise OverlayError(
                f"{tree} {why}.\nPoint --torch-src at a checkout of {self.tag}, or at a new folder "
                "with --fetch. To try this tree anyway, add --force."
            )


def _release(version: str) -> str:
    return version.strip().removesuffix("a0")


def _text_digest(content: bytes) -> str:
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def repinned(project: Path, tag: str, commit: str, read: Callable[[str], bytes | None]) -> bytes:
    """pin.toml for another commit, whose files `read` gives. Comments and layout stay."""
    version = _release((read("version.txt") or b"").decode("utf-8-sig"))
    new = {("", "version"): version, ("git", "tag"): tag, ("git", "commit"): commit}
    for name in Pin.load(project).fingerprint:
        content = read(name)
        new["fingerprint", name] = "" if content is None else _text_digest(content)
    table, lines = "", []
    for line in (project / "pin.toml").read_bytes().decode().splitlines(keepends=True):
        if header := TABLE.match(line):
            table = header[1]
        elif (pair := PAIR.match(line)) and (table, pair["key"]) in new:
            value = new.pop((table, pair["key"]))
            line = value and pair["start"] + json.dumps(value) + line[pair.end() :]
        lines.append(line)
    if new:
        raise OverlayError(
            f"cannot update {next(iter(new))[1]} in {project / 'pin.toml'}. "
            "Write each key on a line of its own, under its [table]."
        )
    return "".join(lines).encode()
