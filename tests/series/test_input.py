"""Files as people save them, and input that must be refused."""

import hashlib
import json

import pytest
from expecttest import assert_expected_inline

from aten_overlay.series.model import MAX_FILE_BYTES, MAX_PATCHES, load_series
from scenario import ALPHA, BETA, KERNEL, LINES, changed, diff, replace, snapshot, write


@pytest.mark.parametrize(
    "text",
    [
        "\ufefffirst.patch\r\nsecond.patch\r\nthird.patch",
        "# format: 1\n\n  first.patch  # why\n\t\nsecond.patch\n#third.patch\nthird.patch\n\n",
        "FIRST.PATCH\nsecond\nThird.patch\n",
    ],
)
def test_a_series_file_as_people_save_it(s, text):
    clean = load_series(s.project)
    write(s.series, text)
    assert load_series(s.project) == clean


def test_patches_and_the_pin_as_windows_saves_them(s):
    clean = load_series(s.project)
    for path in [*s.project.glob("patches/*"), s.project / "pin.toml"]:
        write(path, "\ufeff" + path.read_text().replace("\n", "\r\n"))
    assert load_series(s.project) == clean
    s.ok()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("first.patch\nfirst.patch\n", "lists 'first.patch' twice"),
        ("# nothing\n", "lists no patch"),
        ("lost.patch\n", "lists 'lost.patch', which is not in"),
        (
            "third.patch\nfirst.patch\n",
            "third requires first, which the series does not list above",
        ),
        ("../pin.toml\n", "must not lead outside"),
        ("# format: 2\nfirst.patch\n", "has format 2, and this aten-overlay reads format 1"),
        ("first.patch\n".encode("utf-16"), "is not UTF-8"),
        ("".join(f"{i}\n" for i in range(MAX_PATCHES + 1)), "over the limit of 1000"),
    ],
    ids=range(8),
)
def test_a_bad_series_file(s, text, message):
    write(s.series, text)
    assert message in s.refused()


def test_an_ambiguous_letter_case(s):
    write(s.project / "patches/FIRST.patch", "")
    write(s.series, "First.patch\n")
    assert "could mean FIRST.patch or first.patch" in s.refused()


@pytest.mark.parametrize(
    ("hunks", "message"),
    [
        (diff("../outside", "", "x\n"), "must not lead outside"),
        (diff(".git/hooks/pre-commit", "", "x\n"), "must not lead outside"),
        (diff(".aten-overlay/state.json", "", "x\n"), "must not lead outside"),
        ("diff --git a/l b/l\nnew file mode 120000\n" + diff("l", "", "..\n"), "symbolic link"),
        (f"diff --git a/{BETA} b/x\nrename from {BETA}\nrename to x\n", "renames"),
        (diff(BETA, LINES, changed(5, "x"))[:-20], "is not a patch that git can read"),
        (diff("missing.cpp", LINES, changed(5, "x")), "missing.cpp: No such file"),
        (diff(KERNEL, "", "x\n"), "which is in overlay/ too"),
        ("x" * MAX_FILE_BYTES, "over the limit of 4 MiB"),
    ],
    ids=range(9),
)
def test_a_bad_patch(s, hunks, message):
    s.patch("second", hunks)
    assert message in s.refused()


@pytest.mark.parametrize("name", [ALPHA, "aten/src/ATen/new", ".aten-overlay"])
def test_a_link_out_of_the_tree(s, name):
    write(s.folder / "outside/file", LINES)
    (s.tree / name).unlink(missing_ok=True)
    (s.tree / name).symlink_to(s.folder / ("outside/file" if name == ALPHA else "outside"))
    assert f"{name} is a symbolic link" in s.refused()


def test_a_tree_that_is_not_pytorch(s):
    (s.tree / "version.txt").unlink()
    assert_expected_inline(
        s.refused(),
        """\
aten-overlay: .../py torch is not a PyTorch source tree: it lacks version.txt or aten/src/ATen.
Point --torch-src at a checkout of v2.6.0, or at a new folder with --fetch. To try this tree anyway, add --force.
[exit 1]
""",
    )


def test_another_version_can_be_forced(s):
    write(s.tree / "version.txt", "2.7.0a0\n")
    assert_expected_inline(
        s.refused(),
        """\
aten-overlay: .../py torch is PyTorch 2.7.0a0, and the series is for 2.6.0.
Point --torch-src at a checkout of v2.6.0, or at a new folder with --fetch. To try this tree anyway, add --force.
[exit 1]
""",
    )
    s.ok("--force")


def test_the_fingerprint_tells_commits_apart_but_allows_an_edit(s):
    digest = hashlib.sha256(b"release\n").hexdigest()
    with (s.project / "pin.toml").open("a") as pin:
        pin.write("[fingerprint]\n" + "".join(f'{name} = "{digest}"\n' for name in "abc"))
    for name, text in zip("abc", ("edited\n", "release\n", "release\r\n"), strict=True):
        write(s.tree / name, text)
    s.ok("--check")
    write(s.tree / "b", "later\n")
    assert "is another version than v2.6.0" in s.refused()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 2", "has format 2"),
        ('tag = "v2.6.0"', "", "lacks the key 'tag'"),
        ('"2.6.0"', "2.6", "must be quoted strings"),
        ("[git]", "[git", "cannot read"),
    ],
)
def test_a_bad_pin(s, old, new, message):
    replace(s.project / "pin.toml", old, new)
    assert message in s.refused()


def test_flags_that_contradict(s):
    assert "--revert and --build do not go together" in s.refused("--revert", "--build")


class TestState:
    def test_format_1_as_first_released_still_reverts(self, s):
        before = snapshot(s.tree)
        contents = {"original": LINES, "applied": changed(5, "x"), "new": "kernel\n"}
        sha = {key: hashlib.sha256(text.encode()).hexdigest() for key, text in contents.items()}
        for key, text in contents.items():
            write(s.tree / ".aten-overlay/blobs" / sha[key], text)
        write(s.tree / ALPHA, contents["applied"])
        write(s.tree / KERNEL, contents["new"])
        state = {
            "format": 1,
            "patches": ["first"],
            "digest": "a123456789",
            "files": {
                ALPHA: {"original": sha["original"], "applied": sha["applied"], "mode": 0o644},
                KERNEL: {"original": None, "applied": sha["new"], "mode": None},
            },
            "folders": ["aten/src/ATen/new", "aten/src/ATen/new/deep"],
            "interrupted": False,
            "journal": [],
        }
        write(s.tree / ".aten-overlay/state.json", json.dumps(state))
        s.ok("--revert")
        assert snapshot(s.tree) == before

    @pytest.mark.parametrize(
        ("old", "new", "message"),
        [
            ('"format": 1', '"format": 2', "has format 2"),
            ('"files"', '"files', "is damaged"),
            (ALPHA, "../outside", "must not lead outside"),
        ],
    )
    def test_a_bad_one(self, s, old, new, message):
        s.ok()
        replace(s.tree / ".aten-overlay/state.json", old, new)
        assert message in s.refused("--revert")

    def test_a_damaged_original_is_not_written_back(self, s):
        s.ok()
        write(s.tree / ".aten-overlay/blobs" / hashlib.sha256(LINES.encode()).hexdigest(), "")
        assert "is damaged" in s.refused("--revert")
