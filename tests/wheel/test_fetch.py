import hashlib
import os

import pytest
from expecttest import assert_expected_inline

from scenario import KERNEL, PIN, git, replace, write


@pytest.fixture
def upstream(s):
    """The scenario's tree becomes a tagged repository to fetch from."""
    s.commit_tree()
    git(s.tree, "tag", "v2.6.0")
    source = s.tree.rename(s.folder / "upstream")
    write(s.project / "pin.toml", PIN.format(commit=git(source, "rev-parse", "HEAD").strip()))
    replace(s.project / "pin.toml", "unused", source.as_uri())
    return source


def test_git_fetches_then_applies_and_can_be_repeated(s, upstream):
    s.tree.mkdir()
    s.ok("--fetch")
    assert (s.tree / KERNEL).exists()
    assert "0 files changed" in s.ok("--fetch", "git")


def test_a_commit_without_a_tag(s, upstream):
    pinned = git(upstream, "rev-parse", "HEAD").strip()
    git(upstream, "tag", "-d", "v2.6.0")
    git(upstream, "commit", "--allow-empty", "-qm", "later")
    replace(s.project / "pin.toml", "v2.6.0", pinned)
    s.ok("--fetch", "git")
    assert git(s.tree, "rev-parse", "HEAD").strip() == pinned
    assert (s.tree / KERNEL).exists()


def test_a_moved_tag_says_both_hashes_and_leaves_nothing(s, upstream):
    pinned = git(upstream, "rev-parse", "HEAD").strip()
    git(upstream, "commit", "--allow-empty", "-qm", "later")
    git(upstream, "tag", "-f", "v2.6.0")
    message = s.refused("--fetch", "git")
    assert pinned in message and git(upstream, "rev-parse", "HEAD").strip() in message


def test_an_unreachable_repository_names_the_alternatives(s, upstream):
    assert "--fetch debian" in s.refused("--fetch", "git", "--mirror", s.folder / "nowhere")


def test_a_folder_that_holds_something_else(s, upstream):
    write(s.tree / "thesis.tex", "mine")
    assert_expected_inline(
        s.refused("--fetch", "git"),
        """\
aten-overlay: will not fetch over .../py torch, which is not a PyTorch source tree: it lacks version.txt or aten/src/ATen. Name a new or empty folder.
[exit 1]
""",
    )


def test_debian_checks_the_archive(s, upstream, monkeypatch):
    write(
        s.folder / "bin/apt-get",
        '#!/bin/sh\ncase "$*" in *download*) printf other > pytorch.orig.tar.xz; esac\n',
    )
    (s.folder / "bin/apt-get").chmod(0o755)
    monkeypatch.setenv("PATH", f"{s.folder / 'bin'}:{os.environ['PATH']}")
    message = s.refused("--fetch", "debian", "--mirror", "file:///unused")
    assert f"has sha256 {hashlib.sha256(b'other').hexdigest()}, but pin.toml says 0" in message
