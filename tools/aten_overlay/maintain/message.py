"""A patch's message and trailers, and git's mail format around them. See docs/formats.md."""

import email
import email.policy
import email.utils
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass

from ..series.model import END_OF_MESSAGE, Patch
from ..series.trailers import listed_names, trailer_lines
from .repo import Commit

# Only in commits: the patch's file has the name otherwise.
NAME = "Overlay-Patch"
OURS = (
    *(NAME, "Overlay-Format", "Overlay-File", "Requires", "Provides", "Kind"),
    *("Needless-Since", "OpInfos", "Forwarded", "Verified"),
)
GHSTACK = (
    "ghstack-source-id",
    "ghstack-comment-id",
    "Pull-Request",
    "Pull-Request-resolved",
    "Pull Request resolved",
)
ONLY_TRAILERS = re.compile(r"([\w-]+: .*\n)+")


def tidy(message: str) -> str:
    """With the subject on one line, and without the white space that git commit would drop."""
    text = "\n".join(line.rstrip() for line in message.strip().split("\n"))
    subject, *paragraphs = re.split(r"\n{2,}", text)
    return "\n\n".join([" ".join(subject.split()), *paragraphs]) + "\n"


def values(message: str, key: str) -> list[str]:
    return trailer_lines(key).findall(message.partition("\n")[2])


def requires(message: str) -> list[str]:
    return list(listed_names(values(message, "Requires")))


def provides(message: str) -> list[str]:
    return list(listed_names(values(message, "Provides")))


def names(message: str) -> list[str]:
    """The names by which a Requires can refer to this commit's patch."""
    return [*values(message, NAME), *provides(message)]


def trailers(message: str, *keys: str) -> list[str]:
    return [line[0].strip() for line in trailer_lines(*keys).finditer(message.partition("\n")[2])]


def without(message: str, *keys: str) -> str:
    subject, _, body = message.partition("\n")
    return tidy(f"{subject}\n{trailer_lines(*keys).sub('', body)}")


def split_trailers(message: str) -> tuple[str, list[str]]:
    """The message up to its closing block of trailers, and that block."""
    start, gap, last = message.rpartition("\n\n")
    if gap and ONLY_TRAILERS.fullmatch(last):
        return f"{start}\n", last.splitlines()
    return message, []


def append(message: str, lines: Iterable[str]) -> str:
    start, block = split_trailers(message)
    return tidy("\n".join([start, *block, *lines]))


def replace(message: str, key: str, new: list[str]) -> str:
    """Gives a trailer these values, in the place where it stands."""
    if values(message, key) == new:
        return message
    lines = [f"{key}: {value}" for value in new]
    first = trailer_lines(key).search(message, message.index("\n"))
    if not first:
        return append(message, lines)
    rest = trailer_lines(key).sub("", message[first.start() :])
    return tidy(message[: first.start()] + "\n".join([*lines, rest]))


@dataclass(frozen=True)
class Mail:
    """What a patch says above its diff. A hand-written one may lack any of the first three."""

    author: str
    date: str
    subject: str
    message: str

    @staticmethod
    def read(patch: Patch) -> "Mail":
        head = END_OF_MESSAGE.split(patch.text, maxsplit=1)[0]
        mail = email.message_from_bytes(head, policy=email.policy.default)
        name, address = email.utils.parseaddr(str(mail.get("From", "")))
        when = getattr(mail["Date"], "datetime", None)
        subject = re.sub(r"^\[PATCH\b[^]]*\]\s*", "", str(mail.get("Subject", "")).strip())
        payload = mail.get_payload(decode=True)
        body = os.fsdecode(payload) if isinstance(payload, bytes) else ""
        # DEP-3 lets these stand among the headers.
        fields = [f"{key}: {value}" for key in OURS for value in mail.get_all(key, [])]
        return Mail(
            f"{name or address} <{address}>" if address else "",
            f"{int(when.timestamp())} {when.strftime('%z') or '+0000'}" if when else "",
            subject,
            append(tidy(f"{subject or patch.name}\n\n{body}"), fields),
        )

    def describes(self, commit: Commit) -> bool:
        return (
            self.message == commit.message
            and commit.author.startswith(self.author)
            and commit.author.endswith(self.date)
        )
