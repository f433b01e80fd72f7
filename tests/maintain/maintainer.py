"""The small project and tree as git checkouts, and what a maintainer does in them with git."""

from scenario import Scenario, git, replace, snapshot, write

TRAILERS = "Forwarded: no\nVerified: cpu=ran"


class Maintainer(Scenario):
    def __init__(self, folder):
        super().__init__(folder)
        self.commit_tree()
        self.git("tag", "v2.6.0")
        git(self.project, "init", "-q", "-b", "main")
        self.save()

    def patch(self, name, hunks, trailers=""):
        super().patch(name, hunks, f"{trailers}\n{TRAILERS}".strip())

    def git(self, *arguments):
        return git(self.tree, *arguments)

    def save(self):
        git(self.project, "add", "-A")
        git(self.project, "commit", "-qm", "save", "--allow-empty")

    def text(self, patch):
        return (self.project / f"patches/{patch}.patch").read_text()

    def do(self, command, *flags):
        text = self.tool(command, *flags)
        assert "[exit" not in text, text
        return text

    def state(self):
        refs = self.git("for-each-ref"), (self.tree / ".git/HEAD").read_text()
        return snapshot(self.project, times=True), snapshot(self.tree, times=True), refs

    def refuses(self, command, *flags):
        """The message of a run that fails, and touches no file and no ref."""
        before = self.state()
        text = self.tool(command, *flags)
        assert text.endswith("[exit 1]\n"), text
        assert self.state() == before
        return text

    def subjects(self, base="v2.6.0"):
        return self.git("log", "--reverse", "--format=%s", f"{base}..").splitlines()

    def commit(self, message, files):
        for name, content in files.items():
            write(self.tree / name, content)
        self.git("add", "-A")
        self.git("commit", "-qm", message)

    def fix(self, commit, name, old, new):
        """Changes a file in an earlier commit."""
        commit = self.git("rev-parse", commit).strip()
        replace(self.tree / name, old, new)
        self.git("commit", "-qa", "--fixup", commit)
        self.git("rebase", "-qi", "--autosquash", f"{commit}~1")

    def reword(self, old, new):
        """Changes HEAD's message."""
        message = self.git("log", "-1", "--format=%B")
        assert old in message
        self.git("commit", "-q", "--amend", "-m", message.replace(old, new))

    def pick(self, *commits):
        """Leaves the branch with these of its commits, in this order."""
        ids = self.git("rev-parse", *commits).split()
        self.git("reset", "-q", "--hard", "v2.6.0")
        self.git("cherry-pick", *ids)

    def release(self, files):
        """Upstream's next version, while the checkout stays where it is."""
        self.git("switch", "-q", "--detach", "v2.6.0")
        self.commit("release", {"version.txt": "2.7.0a0\n"} | files)
        self.git("tag", "v2.7.0")
        self.git("checkout", "-q", "-")
