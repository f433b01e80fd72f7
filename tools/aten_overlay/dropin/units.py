"""The files that are given to the compiler. They are derived from the folders of the overlay."""

import hashlib
import tempfile
from collections.abc import Iterable
from pathlib import Path

from ..resources import cache_folder


def unit(name: str, root: Path, sources: Iterable[Path]) -> Path:
    """A file in the cache that includes the sources, which lie under the include folder `root`.

    One unit serves many sources because parsing torch's headers is half the cost of each.
    """
    # A source that forbids operators would forbid them to every source after it.
    ordered = sorted(sources, key=lambda s: (b"TORCH_ASSERT_NO_OPERATORS" in s.read_bytes(), s))
    text = "".join(f"#include <{source.relative_to(root)}>\n" for source in ordered).encode()
    path = cache_folder() / "units" / hashlib.sha256(text).hexdigest()[:16] / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        # Another process may be compiling the same unit, and must never see half of it.
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as partial:
            partial.write(text)
        Path(partial.name).replace(path)
    return path
