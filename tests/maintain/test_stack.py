"""stack, and the real ghstack against its own fake of GitHub."""

import asyncio
import shlex

import ghstack.github_fake
import ghstack.shell
import ghstack.submit
import pytest
from expecttest import assert_expected_inline

from scenario import ALPHA, BETA, HELPER, KERNEL, diff, git, replace, write


class GitHub:
    def __init__(self, m):
        self.m, self.folder = m, m.folder / "github"
        self.folder.mkdir()
        self.fake = ghstack.github_fake.FakeGitHubEndpoint(self.shell(self.folder))
        asyncio.run(self.fake.state.initialize())
        m.git("remote", "add", "origin", self.folder)
        m.git("push", "-qf", "origin", "main")

    def shell(self, folder):
        return ghstack.shell.Shell(cwd=str(folder), testing=True, quiet=True)

    def submit(self, printed):
        """Does what the command that stack printed does. Returns all pull requests."""
        line = next(line for line in printed.splitlines() if "ghstack submit" in line)
        *command, base = shlex.split(line)
        assert command == ["cd", ".../py torch", "&&", "ghstack", "submit", "--base"]
        submission = ghstack.submit.main(
            msg="Update",
            username="test",
            github=self.fake,
            sh=self.shell(self.m.tree),
            stack_header="Stack",
            repo_owner_opt="pytorch",
            repo_name_opt="pytorch",
            github_url="github.com",
            remote_name="origin",
            base_opt=base,
        )
        asyncio.run(submission)
        return {pull.number: pull for pull in self.fake.state.pull_requests.values()}

    def show(self, pull, name):
        return git(self.folder, "show", f"{pull.headRefName}:{name}")


@pytest.fixture
def github(m):
    return GitHub(m)


def test_a_second_submit_updates_the_same_pull_requests(m, github):
    replace(
        m.project / "patches/first.patch", "Forwarded", "Overlay-File: test/test_a.py\nForwarded"
    )
    replace(m.project / "patches/first.patch", "cpu=ran", "cpu=ran mps=unbuilt\nAcked-by: A <a@b>")
    write(m.project / "overlay/test/test_a.py", "")
    m.save()
    printed = m.tool("stack", "third")
    assert_expected_inline(
        printed,
        """\
The branch aten-overlay-stack has 2 commits for origin/main:
  new     [linalg] first
  new     [linalg] third
Nothing was pushed. To submit:
  cd '.../py torch' && ghstack submit --base main
Then run aten-overlay export, so that the next submit updates the same pull requests.
""",
    )
    assert git(github.folder, "branch", "--format=%(refname:short)") == "main\n"
    pulls = github.submit(printed)
    assert_expected_inline(
        pulls[500].title + "\n" + pulls[500].body,
        """\
[linalg] first
Stack:
* #501
* __->__ #500

The reason.

Test Plan:
- `python test/test_a.py`
- CPU: the tests ran
- MPS: not built

Acked-by: A <a@b>""",
    )

    assert "has commits that are not exported" in m.refuses("apply", "--commit")
    assert_expected_inline(
        m.tool("export"),
        """\
changed  patches/first.patch
changed  patches/third.patch
The branch aten-overlay-stack is exported: 2 files changed.
""",
    )
    assert "Forwarded: https://github.com/pytorch/pytorch/pull/501\n" in m.text("third")
    m.do("lint")

    m.do("apply", "--commit")
    assert "/pull/501" in m.git("log", "-1", "--format=%(trailers:key=Pull-Request)")
    for old, new in [("kernel", "reviewed"), ("reviewed", "again")]:
        m.fix("HEAD", KERNEL, old, new)
        m.do("export")
        printed = m.do("stack", "third")
        assert "update  [linalg] third" in printed
        pulls = github.submit(printed)
        assert (list(pulls), github.show(pulls[501], KERNEL)) == ([500, 501], f"{new}\n")
        m.do("export")
        m.do("apply", "--commit")


@pytest.mark.parametrize("order", [1, -1])
def test_an_edit_and_a_submit_are_exported_in_either_order(m, github, order):
    m.do("apply", "--commit")
    github.submit(m.do("stack", "second"))
    m.git("switch", "-q", "aten-overlay")
    m.fix("HEAD~1", BETA, "line 20", "edited")
    for branch in ["aten-overlay", "aten-overlay-stack"][::order]:
        m.git("switch", "-q", branch)
        m.do("export")
    assert "+edited" in m.text("second") and "\nPull-Request: " in m.text("second")
    assert list(github.submit(m.do("stack", "second"))) == [500]


def test_an_edit_on_the_stack_comes_back_if_the_rest_still_applies(m, github):
    m.do("stack", "first")
    m.fix("HEAD", ALPHA, "line 7", "in the way of third")
    assert "would be broken: patch third does not apply" in m.refuses("export")
    m.fix("HEAD", ALPHA, "in the way of third", "line 7")
    m.fix("HEAD", ALPHA, "line 20", "reviewed")
    m.fix("HEAD", HELPER, "line 20", "reviewed")
    assert_expected_inline(
        m.tool("export"),
        """\
changed  overlay/aten/src/ATen/helper.h
changed  patches/first.patch
The branch aten-overlay-stack is exported: 2 files changed.
""",
    )
    assert "Subject: first\n" in m.text("first") and "+reviewed" in m.text("first")
    m.reword("The reason", "Another reason")
    assert "Patch first keeps its own wording" in m.do("export")
    m.commit("Something else", {BETA: "x\n"})
    assert "has the title of no patch" in m.refuses("export")
    assert "not exported" in m.refuses("stack")


def test_only_our_commits_are_submitted(m, github):
    m.commit("Only on the release branch", {"release.txt": "x\n"})
    assert_expected_inline(
        m.refuses("stack"),
        """\
aten-overlay: the series stands on 1 commit that origin/main lacks, such as commit HASH (Only on the release branch), and ghstack would submit those too.
Move the series first: aten-overlay rebase --onto origin/main
[exit 1]
""",
    )
    assert "has no branch origin/release/2.6" in m.refuses("stack", "--base", "release/2.6")
    m.git("push", "-q", "origin", "main:release/2.6")
    assert "ghstack submit --base release/2.6" in m.do("stack", "--base", "origin/release/2.6")

    m.do("rebase", "--onto", "origin/main")
    pulls = github.submit(m.do("stack")).values()
    assert [pull.title for pull in pulls] == ["[linalg] first", "[linalg] second", "[linalg] third"]


def test_the_choice_of_patches_and_their_titles(m, github):
    assert "has no patch 'fourth'" in m.refuses("stack", "fourth")
    replace(m.project / "patches/second.patch", "Forwarded: no", "Forwarded: not-needed")
    replace(m.project / "patches/third.patch", "Subject: third", "Subject: [MPS] third")
    m.do("stack")
    assert m.subjects() == ["[linalg] first", "[MPS] third"]
    replace(m.project / "patches/third.patch", "[MPS] third", "first")
    assert "two patches would have the title" in m.refuses("stack")


def test_without_names_the_first_stack_that_fits_is_offered(m):
    m.git("update-ref", "refs/remotes/origin/main", "main")
    trailers = {f"link{n}": f"Requires: link{n - 1}" if n else "" for n in range(10)}
    trailers |= {"late-fix": "Kind: fix"}
    for name, lines in trailers.items():
        m.patch(name, diff(f"{name}.txt", "", "x\n"), lines)
        write(m.series, f"{m.series.read_text()}{name}\n")
    assert "at a time. These wait: link5, link6, link7, link8, link9\n" in m.do("stack")
    assert len(m.subjects()) == 9 and "[linalg] late-fix" in m.subjects()
    assert "at a time" not in m.do("stack", "link8")
    assert "at most 9 patches at a time, and these are 10" in m.do("stack", "link9")
