"""Finds the trailers of a patch or a commit. See docs/formats.md.

Git's own parser reads only a message's last paragraph. Stored patches also have trailers among
their mail headers, as DEP-3 allows, and above other paragraphs, and ghstack has a key with spaces.
"""

import re
from collections.abc import Iterable


def trailer_lines(*keys: str) -> re.Pattern[str]:
    """Matches each whole line with one of these keys. Its one group is the value."""
    return re.compile(rf"^(?:{'|'.join(keys)}):[ \t]*(.*?)[ \t\r]*(?:\n|\Z)", re.I | re.M)


def listed_names(values: Iterable[str]) -> tuple[str, ...]:
    """The patches that trailers name, one to a trailer or with commas between them."""
    return tuple(name.strip() for value in values for name in value.split(",") if name.strip())
