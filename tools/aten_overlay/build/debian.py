"""Debian's source package of the pin, and the edits that let it build a working wheel."""

import hashlib
import re
from pathlib import Path

from ..commands import require, run
from ..errors import OverlayError
from ..pin import Pin

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
# It ignores PYTORCH_BUILD_VERSION, and forces +debian.
VERSION_PATCH = "debian/patches/2000-version.patch"

# File, pattern, replacement. None matches its own result.
EDITS = (
    # Clang spends many minutes optimising the registration functions, which run once.
    (
        "torch/library.h",
        rb"^  static void (C10_CONCATENATE|TORCH_LIBRARY_init)",
        rb"  __attribute__((optnone))\g<0>",
    ),
    # Debian empties the RPATH, so a wheel's libraries would not find each other.
    (
        "cmake/Dependencies.cmake",
        rb'^set\(CMAKE_INSTALL_RPATH ""\)',
        rb'set(CMAKE_INSTALL_RPATH "$ORIGIN")',
    ),
    # A wheel holds no links, so versioned names would pack each library three times.
    ("CMakeLists.txt", rb"^(option\(HAVE_SOVERSION.*) ON\)", rb"\1 OFF)"),
)


def is_debian_tree(tree: Path) -> bool:
    return (tree / "debian/patches/series").is_file()


def find_mirror(given: str | None) -> str:
    if given:
        return given
    require("apt-get", advice="The Debian source and build root need a machine with apt.")
    found = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    if not found:
        raise OverlayError("apt knows no Debian mirror. Run apt-get update, or pass --mirror URL.")
    return found[0]


def private_apt(work: Path, kind: str, source: str, *options: str) -> list[str]:
    """An updated apt-get for one line of sources.list. Its state is in `work`: it needs no root."""
    (work / "lists/partial").mkdir(parents=True)
    signed = f"[signed-by={KEYRING}] " if KEYRING.exists() else ""
    (work / "sources.list").write_text(f"{kind} {signed}{source}\n")
    apt = [
        "apt-get",
        f"-oDir::Etc::SourceList={work / 'sources.list'}",
        "-oDir::Etc::SourceParts=-",
        f"-oDir::State::Lists={work / 'lists'}",
        f"-oDir::Cache={work}",
        *options,
    ]
    run(*apt, "update", "--error-on=any")
    return apt


def fetch_source(pin: Pin, tree: Path, mirror: str | None) -> None:
    """Downloads beside `tree`."""
    require("apt-get", "dpkg-source", "patch", advice="Install Debian's apt and dpkg-dev.")
    work = tree.parent
    apt = private_apt(work, "deb-src", f"{find_mirror(mirror)} {pin.suite} main")
    run(*apt, "source", "--download-only", "--only-source", pin.package, cwd=work)
    if not (work / pin.archive).exists():
        offered = ", ".join(path.name for path in work.glob("*.orig.*"))
        raise OverlayError(f"Debian {pin.suite} now has {offered}, but pin.toml says {pin.archive}")
    with (work / pin.archive).open("rb") as archive:
        digest = hashlib.file_digest(archive, "sha256").hexdigest()
    if digest != pin.sha256:
        raise OverlayError(f"{pin.archive} has sha256 {digest}, but pin.toml says {pin.sha256}")
    run("dpkg-source", "--extract", "--no-check", "--no-copy", next(work.glob("*.dsc")), tree)
    prepare(tree)


def prepare(tree: Path) -> None:
    """Touches no file that has its edit already."""
    edited = []
    if b"PYTORCH_BUILD_VERSION" not in (tree / "tools/generate_torch_version.py").read_bytes():
        run("patch", "--reverse", "--force", "-p1", "--input", VERSION_PATCH, cwd=tree)
        edited += ["version.txt", "tools/generate_torch_version.py"]
    for name, pattern, replacement in EDITS:
        content, count = re.subn(pattern, replacement, (tree / name).read_bytes(), flags=re.M)
        if count:
            partial = tree / f"{name}.partial"
            partial.write_bytes(content)
            partial.replace(tree / name)
            edited.append(name)
    if edited:
        print(f"Prepared Debian's source for a wheel build: {', '.join(edited)}", flush=True)
